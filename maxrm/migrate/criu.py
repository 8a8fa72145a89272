"""Runs CRIU from a supervisor."""

import os
import select
import subprocess
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from maxrm.migrate.errors import CheckpointError
from maxrm.system.linux import libc

NOT_INSTALLED = "CRIU is not installed on this host"

# A login without a terminal often has a short PATH, and CRIU's packages install into sbin.
_USUAL_FOLDERS = ("~/.local/bin", "/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin")
_OPTIONS = (
    "--no-default-config",
    "--unprivileged",
    "--file-locks",
    "--leave-stopped",
    "--manage-cgroups=ignore",
    "--cpu-cap=fpu,ins",
    "--tcp-close",
    "--ext-unix-sk",
)


class CriuFailed(CheckpointError):
    """CRIU failed. The message is the first error in its log that is likely to be the cause."""

    def __init__(self, log: str) -> None:
        self.log = log
        lines = [line for line in log.splitlines() if "Error (" in line and not _harmless(line)]
        cause = lines[0].partition("): ")[2] if lines else log.strip().rpartition("\n")[2]
        super().__init__(f"CRIU failed: {cause.strip() or 'it was killed'}")


def _harmless(line: str) -> bool:
    """CRIU tries features that need root, and logs errors for them even in good runs."""
    return any(source in line for source in ("kerndat.c", "/util.c", "/net.c", "libnetlink.c"))


def find() -> str | None:
    """The program that MAXRM_CRIU names, or else the first one called criu."""
    if "MAXRM_CRIU" in os.environ:
        candidates = [os.environ["MAXRM_CRIU"]]
    else:
        folders = [*map(os.path.expanduser, _USUAL_FOLDERS), *os.get_exec_path()]
        candidates = [os.path.join(folder, "criu") for folder in folders if os.path.isabs(folder)]
    return next((p for p in candidates if os.path.isfile(p) and os.access(p, os.X_OK)), None)


@contextmanager
def running(
    action: str,
    folder: str,
    options: Sequence[str],
    *,
    prepare: Callable[[], None],
    fds: Collection[int] = (),
    timeout_s: float | None = None,
) -> Iterator[Callable[[float | None], bool]]:
    """Run CRIU beside the body, and wait for it after, even if the body raises.

    `prepare` is called in CRIU's process, before it is executed. The body gets a function that
    waits so many seconds for CRIU to end, and tells whether it has.
    """
    program = find()
    if program is None:
        raise CheckpointError(NOT_INSTALLED)
    # The log is kept in memory, so that it can tell of a full disk.
    with open(os.memfd_create("criu-log"), "r+b", buffering=0) as log:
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
            yield lambda within_s: _ends(process.pid, within_s)
        finally:
            if late := not _ends(process.pid, timeout_s):
                process.kill()
            process.wait()
        if late:
            raise CheckpointError(f"CRIU did not finish within {timeout_s:.0f} s")
        if process.returncode:
            log.seek(0)
            raise CriuFailed(log.read().decode(errors="replace"))


def _before_exec(prepare: Callable[[], None]) -> None:
    try:
        prepare()
        if os.geteuid():
            # With CAP_SETUID, CRIU would want more ids than the one that is mapped.
            libc.keep_capabilities_across_exec(libc.capabilities() & ~(1 << libc.CAP_SETUID))
    except OSError as error:
        os.write(2, f"its namespaces cannot be entered ({error.strerror})".encode())
        os._exit(1)


def _ends(pid: int, within_s: float | None) -> bool:
    fd = os.pidfd_open(pid)
    try:
        waiting = select.poll()
        waiting.register(fd, select.POLLIN)
        return bool(waiting.poll(None if within_s is None else within_s * 1000))
    finally:
        os.close(fd)
