"""Finds out whether this host can checkpoint, by moving a small job between two namespaces.

`python -m maxrm.migrate.probe [POOL_ACCOUNT]` prints {"problem": null or text, "remedy": text,
"needs_criu": true or false}.
"""

import json
import math
import os
import platform
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from maxrm.migrate import criu, criu_failures
from maxrm.migrate.dump import dump
from maxrm.migrate.errors import CheckpointError, as_checkpoint_error
from maxrm.migrate.images.store import ImageStore
from maxrm.migrate.job import Folders, MovableJob
from maxrm.migrate.restore import restore
from maxrm.migrate.stdio import JobStdio
from maxrm.sandbox import apparmor
from maxrm.sandbox.errors import SandboxError
from maxrm.sandbox.freezer import Freezer
from maxrm.sandbox.namespaces import fork_init, spread_pids
from maxrm.system.linux.proc import Descendants

_TIMEOUT_S = 25
_JOB = ["/bin/sh", "-c", "kept=42; echo; read more; exit $((kept + more))"]
_BUILD_CRIU = "run scripts/build-criu in a clone of maxrm, which builds CRIU in a minute"
_NAMESPACE_SETTINGS = (
    ("kernel/unprivileged_userns_clone", "1"),
    ("user/max_user_namespaces", "15000"),
)


class Verdict(NamedTuple):
    problem: str | None
    remedy: str = ""
    needs_criu: bool = False  # the host has none, or one that does not work


def probe(pool_account: str = "") -> Verdict:
    if sys.platform != "linux":
        return Verdict("checkpoints need Linux")
    is_missing = criu.find(pool_account) is None
    try:
        _in_namespaces(lambda: None)
    except SandboxError as error:
        problem, remedy = namespace_advice(str(error))
        return Verdict(problem, remedy + f"\nThen {criu_advice()}" * is_missing, is_missing)
    if is_missing:
        return Verdict(criu.NOT_INSTALLED, criu_advice(), needs_criu=True)
    try:
        with (
            as_checkpoint_error("try a checkpoint"),
            tempfile.TemporaryDirectory(prefix="maxrm-") as folder,
        ):
            _in_namespaces(lambda: _start_and_dump(folder, pool_account))
            _in_namespaces(lambda: _restore_and_finish(folder, pool_account))
    except CheckpointError as error:
        by_criu = str(error).startswith(("CRIU", criu_failures.TOO_OLD))
        return Verdict(str(error), criu_advice() if by_criu else "", by_criu)
    return Verdict(None)


def namespace_advice(problem: str, settings: str = "/proc/sys") -> tuple[str, str]:
    """Which of the system's switches refuses namespaces, and how an admin turns it."""
    if _setting(f"{settings}/kernel/apparmor_restrict_unprivileged_userns") == "1":
        return (
            "AppArmor withholds user namespaces on this host, as Ubuntu does since 24.04",
            f"an admin can allow them for maxrm's launcher with: {apparmor.install_line()}",
        )
    for name, value in _NAMESPACE_SETTINGS:
        if _setting(f"{settings}/{name}") == "0":
            return "user namespaces are switched off on this host", _sysctl_remedy(name, value)
    return problem, "an admin must allow user namespaces; containers usually forbid them"


def criu_advice() -> str:
    system: dict[str, str] = {}
    with suppress(OSError):
        system = platform.freedesktop_os_release()
    return f"{how_to_get_criu(system)}; 'maxrm up --install' copies it from one host to the others"


def how_to_get_criu(system: dict[str, str]) -> str:
    """The way for the distribution that these fields of os-release describe."""
    family = f"{system.get('ID', '')} {system.get('ID_LIKE', '')}".split()
    major = system.get("VERSION_ID", "").partition(".")[0]
    release = int(major) if major.isdigit() else math.inf  # a rolling one has no number
    if "ubuntu" in family and (family[0] != "ubuntu" or release < 26):
        return "an admin can run: sudo add-apt-repository ppa:criu/ppa && sudo apt install criu"
    if "debian" in family:
        return "an admin can run: sudo apt install criu" if release >= 13 else _BUILD_CRIU
    if {"fedora", "rhel"} & set(family):
        return "an admin can run: sudo dnf install criu"
    return "install CRIU 4.1 or later, from the system's packages or from criu.org"


def _setting(path: str) -> str | None:
    with suppress(OSError), open(path) as file:
        return file.read().strip()
    return None


def _sysctl_remedy(name: str, value: str) -> str:
    return (
        f"an admin can allow them, for every program, with: echo {name.replace('/', '.')}={value}"
        " | sudo tee /etc/sysctl.d/60-maxrm.conf && sudo sysctl --system"
    )


def _in_namespaces(step: Callable[[], None]) -> None:
    """Run a step as a supervisor would, and raise its failure here."""
    reader, writer = os.pipe()
    pid = fork_init()
    if pid == 0:
        try:
            apparmor.leave_profile()
            signal.signal(signal.SIGALRM, _give_up)
            signal.alarm(_TIMEOUT_S)
            step()
        except Exception as error:
            os.write(writer, (str(error) or repr(error)).encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        problem = pipe.read().decode()
    if os.waitpid(pid, 0)[1] or problem:
        raise CheckpointError(problem or "the trial of a checkpoint was killed")


def _give_up(*_: object) -> None:
    raise CheckpointError(f"CRIU did not finish within {_TIMEOUT_S} s")


def _test_job(folder: str, pool_account: str, stdin: int, stdout: int) -> MovableJob:
    folders = Folders(folder, *(f"{folder}/{name}" for name in ("tmp", "work", "evidence")))
    job = MovableJob("trial", 1, folders, JobStdio((stdin, stdout, stdout)), Freezer(Descendants()))
    job.pool_account = pool_account
    job.shared_folders = []  # it writes to none, so other programs' files need not be copied
    return job


def _start_and_dump(folder: str, pool_account: str) -> None:
    (stdin, _), (output, stdout) = os.pipe(), os.pipe()
    job = _test_job(folder, pool_account, stdin, stdout)
    spread_pids(0)
    job.leader = subprocess.Popen(
        _JOB, stdin=stdin, stdout=stdout, stderr=stdout, cwd="/", env={}, start_new_session=True
    ).pid
    os.read(output, 1)
    dump(job, ImageStore(f"{folder}/images"), "trial", when_stopped=bytes)


def _restore_and_finish(folder: str, pool_account: str) -> None:
    (stdin, feed), (_, stdout) = os.pipe(), os.pipe()
    job = _test_job(folder, pool_account, stdin, stdout)
    restore(job, ImageStore(f"{folder}/images"), "trial")
    os.write(feed, b"5\n")
    job.freezer.thaw()
    if os.waitstatus_to_exitcode(os.waitpid(job.leader, 0)[1]) != 47:
        raise CheckpointError("CRIU restored a trial job that then gave a wrong answer")


if __name__ == "__main__":
    apparmor.enter_profile()
    verdict = probe(*sys.argv[1:2])
    print(json.dumps(verdict._asdict()))
