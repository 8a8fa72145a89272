"""Real supervisors and a real CRIU, run by an unprivileged user."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from maxrm.migrate.errors import CheckpointError

UID = 4242 if os.geteuid() == 0 else os.geteuid()
_OWN_FOLDERS = """
    mount --bind $0/tmp /tmp && mount --bind $0/shm /dev/shm && mount --bind $0/state ./state &&
    mount --bind $0/local ./local && exec "$@"
"""


class Supervisor:
    """The other end of supervisor.py."""

    def __init__(self, user, prefix=(), host=None, program=None, **how):
        """Unless a `host` is named, it gets a /tmp and a /dev/shm that nobody has used."""
        attempt = str(len(user.supervisors) + 1)
        self.host = user.host(host or attempt)
        self.remarks = []
        command = [
            *user.as_user(**how),
            sys.executable,
            program or user.program,
            user.folder,
            attempt,
        ]
        own_host = ["unshare", "-mi", "sh", "-c", _OWN_FOLDERS, self.host] * (os.geteuid() == 0)
        self.process = subprocess.Popen(
            [*own_host, *prefix, *command],
            cwd=user.folder,
            env=user.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def call(self, *request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            print(answer["log"])
            raise CheckpointError(answer["error"])
        return answer["result"]

    def dump(self, image="one", cap_mib=1000):
        return self.call("dump", image, cap_mib)

    def refusal(self, image="one", cap_mib=1000):
        with pytest.raises(CheckpointError) as caught:
            self.dump(image, cap_mib)
        return str(caught.value)

    def finish(self, text="\n"):
        """Thaw the job, give it a line, and return its exit status."""
        self.call("thaw")
        self.call("type", text)
        return self.call("wait")

    def end(self):
        if self.process.returncode is None:
            self.process.communicate(timeout=60)


class UserFolder:
    """A folder of the user's, and the supervisors that run in it."""

    def __init__(self, folder):
        self.folder = folder
        self.images = folder / "images"
        self.program = shutil.copy(Path(__file__).with_name("supervisor.py"), folder)
        self.environment = {"PATH": os.defpath, "HOME": str(folder), "PS1": "$ ", "TERM": "dumb"}
        self.supervisors = []
        self.moves = 0
        for name in ("state", "local"):
            (folder / name).mkdir()
            os.chown(folder / name, UID, -1)

    def host(self, name):
        """The folder that holds one host's `tmp`, `shm`, and `local` within the user's folder."""
        for part in ("tmp", "shm", "state", "local"):
            (self.folder / "hosts" / name / part).mkdir(parents=True, exist_ok=True)
            (self.folder / "hosts" / name / part).chmod(0o1777)
        return self.folder / "hosts" / name

    def as_user(self, uid=UID, groups=()):
        if os.geteuid():
            return []
        joined = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
        return ["setpriv", f"--reuid={uid}", f"--regid={uid}", joined]

    def write(self, name, text):
        (self.folder / name).write_text(text)
        os.chown(self.folder / name, UID, -1)

    def supervisor(self, **how):
        self.supervisors.append(Supervisor(self, **how))
        return self.supervisors[-1]

    def start(self, *command, terminal=False, ready="ready", **how):
        supervisor = self.supervisor(**how)
        supervisor.call("start", command, terminal)
        self.expect(ready)
        return supervisor

    def python(self, code, **how):
        return self.start(sys.executable, "-uc", code, **how)

    def compile(self, name, source, *flags):
        self.write(f"{name}.c", source)
        subprocess.run(
            ["gcc", "-w", "-fpermissive", "-o", name, f"{name}.c", *flags],
            cwd=self.folder,
            check=True,
        )
        return f"./{name}"

    def restore(self, image="one", terminal=False, **how):
        supervisor = self.supervisor(**how)
        supervisor.remarks = supervisor.call("restore", image, terminal)
        return supervisor

    def refusal(self, image="one", **how):
        with pytest.raises(CheckpointError) as caught:
            self.restore(image, **how)
        assert self.supervisors[-1].call("states") == []
        return str(caught.value)

    def move(self, source, terminal=False, **how):
        self.moves += 1
        source.dump(f"move-{self.moves}")
        target = self.restore(f"move-{self.moves}", terminal, **how)
        assert set(source.call("states")) == set(target.call("states")) == {"T"}
        source.call("leave")
        source.end()
        target.call("thaw")
        return target

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def expect(self, text):
        deadline = time.monotonic() + 60
        while text not in self.log:
            assert time.monotonic() < deadline, f"no {text!r} in {self.log!r}"
            time.sleep(0.01)


@pytest.fixture(scope="session")
def checkpoints_work():
    command = [sys.executable, "-m", "maxrm.migrate.probe"]
    problem = json.loads(subprocess.check_output(command))["problem"]
    if problem:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)


@pytest.fixture
def user(checkpoints_work):
    folder = Path(tempfile.mkdtemp(prefix="maxrm-user-", dir="/var/tmp"))
    os.chown(folder, UID, -1)
    user = UserFolder(folder)
    yield user
    for supervisor in user.supervisors:
        supervisor.end()
    shutil.rmtree(folder)


@pytest.fixture
def root():
    if os.geteuid():
        pytest.skip("setting the scene needs root")
