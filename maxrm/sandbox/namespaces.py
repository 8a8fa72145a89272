"""The namespaces of a movable job, which keep its process ids and clocks valid on any host."""

import math
import os
import time
from functools import cache

from maxrm.sandbox import ssh_config
from maxrm.sandbox.errors import SandboxError
from maxrm.system.linux import libc, proc

# Ids up to this one are left for the supervisor's first threads, and for CRIU while it restores.
LAST_RESERVED_PID = 1000

Clocks = tuple[int, int]  # CLOCK_MONOTONIC and CLOCK_BOOTTIME, in nanoseconds

_LAST_PID = "/proc/sys/kernel/ns_last_pid"
_GOLDEN_RATIO = 0.6180339887
_known_to_work = False


def fork_init(folder: str | None = None) -> int:
    """Like `os.fork`, but the child is PID 1 of fresh user, PID and mount namespaces.

    It keeps its user id and the host's clocks, and holds capabilities over those namespaces that
    any program it executes loses. The caller must have one thread. Raises SandboxError where
    namespaces are refused. Only the first call waits until the child has set them up; a
    later child that fails to do so exits with 125.

    `folder` is a private one, for the copies of the system's files that `ssh` needs in there.
    """
    global _known_to_work
    uid, gid = os.geteuid(), os.getegid()
    # Root needs no user namespace, and in one would lose its access to others' files.
    flags = libc.CLONE_NEWPID | libc.CLONE_NEWNS | (libc.CLONE_NEWUSER if uid else 0)
    copies = ssh_config.copy_included_files(folder) if uid and folder else {}
    report = () if _known_to_work else os.pipe()
    try:
        pid = libc.fork_with(flags)
    except OSError as error:
        for fd in report:
            os.close(fd)
        raise SandboxError(_refusal(error.strerror)) from None
    if pid == 0:
        _set_up_or_exit(uid, gid, report)
        ssh_config.mount_copies(copies)
    elif report:
        _await_setup(pid, *report)
        _known_to_work = True
    return pid


def _refusal(cause: str | None) -> str:
    return f"this host does not allow the namespaces that checkpoints need ({cause})"


def _set_up_or_exit(uid: int, gid: int, report: tuple[int, ...]) -> None:
    try:
        if uid:
            proc.write_setting("/proc/self/setgroups", "deny")
            proc.write_setting("/proc/self/uid_map", f"{uid} {uid} 1")
            proc.write_setting("/proc/self/gid_map", f"{gid} {gid} 1")
        else:
            # A slave still receives the host's new mounts, such as automounted homes.
            libc.mount(None, "/", libc.MS_REC | libc.MS_SLAVE)
        libc.mount(b"proc", "/proc", libc.MS_NOSUID | libc.MS_NODEV | libc.MS_NOEXEC)
        set_last_pid(1)  # fails where a restore would
    except OSError as error:
        if report:
            os.write(report[1], str(error.strerror).encode())
        os._exit(125)
    for fd in report:
        os.close(fd)


def _await_setup(pid: int, reader: int, writer: int) -> None:
    os.close(writer)
    with open(reader, "rb") as pipe:
        cause = pipe.read().decode()
    if cause:
        os.waitpid(pid, 0)
        raise SandboxError(_refusal(cause))


def use_private_terminals() -> None:
    """Give this namespace a /dev/pts of its own, in which every terminal's number is free."""
    libc.mount(b"devpts", "/dev/pts", libc.MS_NOSUID | libc.MS_NOEXEC, b"ptmxmode=666,mode=620")


def last_pid() -> int:
    with open(_LAST_PID) as file:
        return int(file.read())


def set_last_pid(pid: int) -> None:
    proc.write_setting(_LAST_PID, str(pid))


@cache
def highest_pid() -> int:
    with open("/proc/sys/kernel/pid_max") as file:
        return int(file.read()) - 1


def spread_pids(serial: int) -> None:
    """Number the next processes from a place that no other job of the pool starts at.

    Programs name files and seed random numbers by their process ids. Steps of the golden ratio
    put each `serial` as far as can be from all the recent ones, so their children differ too.
    """
    span = highest_pid() - LAST_RESERVED_PID
    step = int(span * _GOLDEN_RATIO)
    while math.gcd(step, span) > 1:
        step += 1
    set_last_pid(LAST_RESERVED_PID + serial * step % span)


def clocks_of(pid: int) -> Clocks:
    """What the process would read from its clocks now."""
    (monotonic, boottime), offsets = _kernel_clocks(), _offsets(str(pid))
    return monotonic + offsets[0], boottime + offsets[1]


def share_clocks_with(pid: int) -> None:
    """Enter the time namespace of a process."""
    theirs = f"/proc/{pid}/ns/time"
    if os.readlink(theirs) != os.readlink("/proc/self/ns/time"):
        libc.enter_namespace(theirs)


def resume_clocks(clocks: Clocks) -> None:
    """Enter a new time namespace whose clocks go on from these readings."""
    lines = [
        "{} {} {}\n".format(name, *divmod(then - now, 10**9))
        for name, then, now in zip(("monotonic", "boottime"), clocks, _kernel_clocks(), strict=True)
    ]
    libc.unshare(libc.CLONE_NEWTIME)
    proc.write_setting("/proc/self/timens_offsets", "".join(lines))
    libc.enter_namespace("/proc/self/ns/time_for_children")


def _kernel_clocks() -> Clocks:
    """The clocks without any namespace's offsets. New offsets are relative to these."""
    offsets = _offsets("self")
    return time.monotonic_ns() - offsets[0], time.clock_gettime_ns(time.CLOCK_BOOTTIME) - offsets[1]


def _offsets(process: str) -> Clocks:
    with open(f"/proc/{process}/timens_offsets") as file:
        monotonic, boottime = (int(s) * 10**9 + int(ns) for _, s, ns in map(str.split, file))
    return monotonic, boottime
