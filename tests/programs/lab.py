"""The hosts and the pool on which programs run, in a plain shell or as jobs."""

import contextlib
import itertools
import os
import queue
import subprocess
import threading
from pathlib import Path

from tests.migrate.scenarios import await_free, guests_lifted, start_desktop
from tests.programs.catalog import all_files
from tests.rig import Pool, Rig, eventually
from tests.rig.commands import PATH

INSTALLED = Path(os.environ.get("MAXRM_PROGRAMS", "/opt/maxrm-programs"))
USER = "alice"
OWNER_IDLE_S = 2
# The longest that a program may take to get ready, or to end, on a busy machine.
PATIENCE_S = 150
# Real hosts have such files, and ssh refuses to start unless root seems to own them.
_SSH_CONFIG = "KexAlgorithms curve25519-sha256\n"
_AS_USER = {"user": USER, "env": {"PATH": f"{INSTALLED}/python/bin:{INSTALLED}/bin:{PATH}"}}


class Lab:
    """A running pool whose user has no privilege. Threads can share it.

    The host `desk` has the scheduler, and the servers that programs talk to. Jobs move between the
    dedicated hosts `ws1` and `ws2`. A frozen job needs a host with an owner all to itself, so
    `desktops` is the number of freezes that can be tried at once. `xml` is added to the pool file.
    """

    def __init__(self, *, desktops=1, xml=""):
        owned = [f"desktop{number}" for number in range(1, desktops + 1)]
        alike = {"cpus": 64, "speed": 1}
        hosts = {"desk": alike | {"dedicated": "true"}}
        hosts |= {name: alike | {"dedicated": "true", "tags": "rack"} for name in ("ws1", "ws2")}
        hosts |= {name: alike | {"tags": f"at-{name}"} for name in owned}
        self._numbers = itertools.count(1)
        self._plain_runs, self._lock = {}, threading.Lock()
        self._free_desktops = queue.SimpleQueue()
        with contextlib.ExitStack() as stack:
            self.rig = stack.enter_context(Rig(*hosts))
            # Test hosts have a /home and a /tmp of their own, and may not see the checkout.
            for path in all_files():
                self.rig.write(f"programs/{path.name}", path.read_bytes(), user=USER, mode=0o755)
            for host in self.rig:
                host.path("/etc/ssh/ssh_config.d/lab.conf").write_text(_SSH_CONFIG)
            self._start_http_server()
            for name in owned:
                start_desktop(self.rig[name])
                self._free_desktops.put(self.rig[name])
            owner = {"idle": f"{OWNER_IDLE_S}s", "grace": "1h"}
            self.pool = Pool(self.rig, hosts=hosts, owner=owner, xml=xml).up()
            self.pool.join(USER)
            await_free(self.pool, *hosts)
            if owned:
                stack.enter_context(guests_lifted(self.rig))
            self.close = stack.pop_all().close

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    @contextlib.contextmanager
    def desktop(self):
        """Lends a host that has an owner, waiting if all are in use."""
        host = self._free_desktops.get()
        try:
            yield host
        finally:
            self._free_desktops.put(host)

    def plain_run(self, program, number=0):
        """The program's run in a plain shell, which the first call with each `number` starts."""
        with self._lock:
            if (program, number) not in self._plain_runs:
                self._plain_runs[program, number] = PlainRun(self, program)
            return self._plain_runs[program, number]

    def new_folder(self, program):
        """Makes an empty folder in the user's home, and returns its path on the hosts."""
        inside = f"runs/{next(self._numbers)}-{program.name}"
        Path(self.rig.home(USER), inside).mkdir(parents=True)
        owner = self.rig.home(USER).stat()
        os.chown(self.rig.home(USER) / inside, owner.st_uid, owner.st_gid)
        return f"/home/{USER}/{inside}"

    def _start_http_server(self):
        desk, server = self.rig["desk"], f"/home/{USER}/programs/py_http.py"
        if desk.path(server).exists():
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            desk.spawn(server, "serve", **quiet, **_AS_USER)
            eventually(lambda: desk.sh("ss -Hltn sport = 8931"), "the HTTP server to listen")


class Run:
    """One run of a program, in a folder of its own."""

    def __init__(self, lab, program):
        self.lab, self.program = lab, program
        self.command = f"/home/{USER}/programs/{program.path.name}"
        self.folder = lab.new_folder(program)

    def read(self, name):
        """The lines of a file in the run's folder, or none if it does not exist."""
        path = self.lab.rig["desk"].path(self.folder) / name
        return path.read_text(errors="replace").splitlines() if path.exists() else []

    @property
    def stdout(self):
        return self.read("stdout.txt")

    @property
    def stderr(self):
        return self.read("stderr.txt")

    @property
    def checksum(self):
        """The last line that starts with CHECKSUM, or None if there is none yet."""
        return next((line for line in self.stdout[::-1] if line.startswith("CHECKSUM")), None)


class PlainRun(Run):
    """A run with no maxrm. Its output goes through a pipe, as a job's does."""

    def __init__(self, lab, program):
        super().__init__(lab, program)
        line = 'set -o pipefail; "$0" 2>stderr.txt | cat >stdout.txt'
        words = ("bash", "-c", line, self.command)
        self._process = lab.rig["ws1"].spawn(*words, cwd=self.folder, **_AS_USER)

    def problem(self):
        """Waits for the run to end. Returns why it is no use for comparison, or None if it is."""
        try:
            status = self._process.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            return f"did not end within {PATIENCE_S} s"
        if status:
            return f"exited with {status} (it needs {self.program.needs})"
        if self.stdout.count("READY") != 1 or not self.checksum:
            return "did not print one READY line and a CHECKSUM line"
        return None


class JobRun(Run):
    """A run as a batch job, which is submitted with `flags`."""

    def __init__(self, lab, program, *flags):
        super().__init__(lab, program)
        flags += ("--cpus", "2", "--output", "stdout.txt", "--error", "stderr.txt")
        self.id = lab.pool.submit(*flags, "--", self.command, cwd=self.folder, **_AS_USER)

    def maxrm(self, verb, *flags, **options):
        """Runs a verb on this job, and returns the CompletedProcess whether or not it failed."""
        return self.lab.pool.maxrm(verb, self.id, *flags, check=False, user=USER, **options)

    def info(self):
        return self.lab.pool.job(self.id, user=USER)
