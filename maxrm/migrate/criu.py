"""Runs CRIU from a supervisor."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from maxrm.migrate.errors import CheckpointError
from maxrm.system.linux import libc
from maxrm.system.linux.process_control import ends_within

NOT_INSTALLED = "CRIU is not installed on this host"
COPY_FOLDER = f".local/share/maxrm/criu-{os.uname().machine}"  # within the pool's account's home

_OPTIONS = (
    "--no-default-config",
    "--unprivileged",
    "--file-locks",
    "--leave-stopped",
    "--manage-cgroups=ignore",
    "--tcp-close",
    "--skip-in-flight",  # a connection from outside that the job has not accepted is cut too
    "--ext-unix-sk",
)


class CriuFailed(CheckpointError):
    """CRIU failed. The message names the signal that killed it, or else its first real error."""

    def __init__(self, log: str, status: int) -> None:
        self.log = log
        # CRIU begins by trying features that need root, and logs errors for them in good runs too.
        after_start = re.findall(r"Error \(.*?\): (.*)", log.rpartition("kerndat file")[2])
        errors = [error for error in after_start if "RLIMIT_NOFILE for self" not in error]
        others = [line for line in log.splitlines() if not re.search(r"(Error|Warn) +\(", line)]
        if status < 0:
            cause = f"it was killed ({signal.strsignal(-status)})"
        else:
            cause = next(iter(errors or others[-1:]), f"it exited with {status}")
        super().__init__(f"CRIU failed: {cause.strip()}")


def find(pool_account: str = "") -> str | None:
    """The program that MAXRM_CRIU names, or else the first one called criu.

    All users of a pool can use a CRIU that is in the home of the pool's account.
    """
    if "MAXRM_CRIU" in os.environ:
        candidates = [os.environ["MAXRM_CRIU"]]
    else:
        own, pools = os.path.expanduser("~"), os.path.expanduser(f"~{pool_account}")
        # A login without a terminal often has a short PATH, and CRIU's packages install into sbin.
        folders = [f"{own}/.local/bin", f"{pools}/.local/bin", "/usr/local/sbin", "/usr/local/bin"]
        folders += [f"{pools}/{COPY_FOLDER}", "/usr/sbin", "/usr/bin", *os.get_exec_path()]
        candidates = [os.path.join(folder, "criu") for folder in folders if os.path.isabs(folder)]
    return next((p for p in candidates if os.path.isfile(p) and os.access(p, os.X_OK)), None)


def release(program: str) -> tuple[int, ...]:
    """Such as (4, 2, 1)."""
    output = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", output.partition("\n")[0])))


@contextmanager
def running(
    action: str,
    folder: str,
    options: Sequence[str],
    *,
    pool_account: str,
    prepare: Callable[[], None],
    fds: Collection[int] = (),
    timeout_s: float | None = None,
) -> Iterator[Callable[[float | None], bool]]:
    """Run CRIU beside the body, and wait for it after, even if the body raises.

    `prepare` is called in CRIU's process, before it is executed. The body gets a function that
    waits so many seconds for CRIU to end, and tells whether it has.
    """
    program = find(pool_account)
    if program is None:
        raise CheckpointError(NOT_INSTALLED)
    # The log is kept in memory, so that it can tell of a full disk.
    with open(libc.memory_file("criu-log"), "r+b", buffering=0) as log:
        process = subprocess.Popen(
            [program, action, f"--images-dir={folder}", *_OPTIONS, *options],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=fds,
            env={"PATH": os.defpath},
            umask=0o077,
            preexec_fn=lambda: _before_exec(prepare),
        )
        try:
            yield lambda within_s: ends_within(process.pid, within_s)
        finally:
            if late := not ends_within(process.pid, timeout_s):
                process.kill()
            process.wait()
        if late:
            raise CheckpointError(f"CRIU did not finish within {timeout_s:.0f} s")
        if process.returncode:
            log.seek(0)
            raise CriuFailed(log.read().decode(errors="replace"), process.returncode)


def _before_exec(prepare: Callable[[], None]) -> None:
    try:
        prepare()
        if os.geteuid():
            # With CAP_SETUID, CRIU would want more ids than the one that is mapped.
            libc.keep_capabilities_across_exec(libc.capabilities() & ~(1 << libc.CAP_SETUID))
    except OSError as error:
        os.write(2, f"its namespaces cannot be entered ({error.strerror})".encode())
        os._exit(1)
