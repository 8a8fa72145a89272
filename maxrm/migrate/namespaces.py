"""The namespaces of a movable job, which keep its process ids and clocks valid on any host."""

import os
import time

from maxrm.migrate import grant, linux
from maxrm.migrate.errors import CheckpointError

# Ids up to this one are left for CRIU's own processes while it restores.
LAST_RESERVED_PID = 1000

Clocks = tuple[int, int]  # CLOCK_MONOTONIC and CLOCK_BOOTTIME, in nanoseconds

_LAST_PID = "/proc/sys/kernel/ns_last_pid"
_proven = False


def fork_init() -> int:
    """Like `os.fork`, but the child is PID 1 of fresh user, PID and mount namespaces.

    It keeps its user id and the host's clocks, and holds capabilities over those namespaces that
    any program it executes loses. The caller must have one thread. Raises CheckpointError where
    namespaces are refused. Only the first call waits to hear that the child has settled in; a
    later child that cannot exits with 125.
    """
    global _proven
    grant.start_broker()
    uid, gid = os.geteuid(), os.getegid()
    # Root needs no user namespace, and in one would lose its access to others' files.
    flags = linux.CLONE_NEWPID | linux.CLONE_NEWNS | (linux.CLONE_NEWUSER if uid else 0)
    report = () if _proven else os.pipe()
    try:
        pid = linux.fork_with(flags)
    except OSError as error:
        for fd in report:
            os.close(fd)
        raise CheckpointError(_refusal(error.strerror)) from None
    if pid == 0:
        _settle_or_exit(uid, gid, report)
    elif report:
        _await_settling(pid, *report)
        _proven = True
    return pid


def kept_fds() -> tuple[int, ...]:
    """The inherited descriptors that a child of `fork_init` must leave open."""
    return grant.kept_fds()


def _refusal(cause: str | None) -> str:
    return f"this host does not allow the namespaces that checkpoints need ({cause})"


def _settle_or_exit(uid: int, gid: int, report: tuple[int, ...]) -> None:
    try:
        if uid:
            linux.write_setting("/proc/self/setgroups", "deny")
            linux.write_setting("/proc/self/uid_map", f"{uid} {uid} 1")
            linux.write_setting("/proc/self/gid_map", f"{gid} {gid} 1")
        else:
            # A slave still receives the host's new mounts, such as automounted homes.
            linux.mount(None, b"/", linux.MS_REC | linux.MS_SLAVE)
        linux.mount(b"proc", b"/proc", linux.MS_NOSUID | linux.MS_NODEV | linux.MS_NOEXEC)
        set_last_pid(LAST_RESERVED_PID)
    except OSError as error:
        if report:
            os.write(report[1], str(error.strerror).encode())
        os._exit(125)
    for fd in report:
        os.close(fd)


def _await_settling(pid: int, reader: int, writer: int) -> None:
    os.close(writer)
    with open(reader, "rb") as pipe:
        cause = pipe.read().decode()
    if cause:
        os.waitpid(pid, 0)
        raise CheckpointError(_refusal(cause))


def last_pid() -> int:
    with open(_LAST_PID) as file:
        return int(file.read())


def set_last_pid(pid: int) -> None:
    linux.write_setting(_LAST_PID, str(pid))


def clocks_of(pid: int) -> Clocks:
    """What the process would read from its clocks now."""
    (monotonic, boottime), offsets = _kernel_clocks(), _offsets(str(pid))
    return monotonic + offsets[0], boottime + offsets[1]


def share_clocks_with(pid: int) -> None:
    """Enter the time namespace of a process."""
    theirs = f"/proc/{pid}/ns/time"
    if os.readlink(theirs) != os.readlink("/proc/self/ns/time"):
        linux.enter_namespace(theirs)


def resume_clocks(clocks: Clocks) -> None:
    """Enter a new time namespace whose clocks go on from these readings."""
    lines = [
        "{} {} {}\n".format(name, *divmod(then - now, 10**9))
        for name, then, now in zip(("monotonic", "boottime"), clocks, _kernel_clocks(), strict=True)
    ]
    linux.unshare(linux.CLONE_NEWTIME)
    linux.write_setting("/proc/self/timens_offsets", "".join(lines))
    linux.enter_namespace("/proc/self/ns/time_for_children")


def _kernel_clocks() -> Clocks:
    """Offsets count from the kernel's own clocks, even inside another time namespace."""
    offsets = _offsets("self")
    return time.monotonic_ns() - offsets[0], time.clock_gettime_ns(time.CLOCK_BOOTTIME) - offsets[1]


def _offsets(process: str) -> Clocks:
    with open(f"/proc/{process}/timens_offsets") as file:
        monotonic, boottime = (int(s) * 10**9 + int(ns) for _, s, ns in map(str.split, file))
    return monotonic, boottime
