"""The Linux system calls that Python 3.11 lacks. This is the only module that loads libc.

conda's Python is built for an old libc, and lacks some more, such as `os.memfd_create`.
A function raises OSError, unless its docstring says that it ignores errors.
"""

import ctypes
import os
import signal
import socket
from contextlib import suppress
from ctypes import byref, c_int, c_long, c_uint32, c_uint64, c_ulong

CLONE_NEWTIME = 0x80
CLONE_NEWNS = 0x20000
CLONE_NEWIPC = 0x8000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REC, MS_SLAVE = 2, 4, 8, 0x4000, 0x80000
CAP_SETUID, CAP_SYS_PTRACE = 7, 19

_SYS_PIDFD_OPEN, _SYS_CLONE3, _SYS_PIDFD_GETFD = 434, 435, 438  # the same on every architecture
_MS_BIND, _MNT_DETACH = 0x1000, 2
_AT_FDCWD, _STATX_BTIME, _STATX_BTIME_WORD = -100, 0x800, 10
_CLONE_CHILD_CLEARTID, _CLONE_CHILD_SETTID = 0x200000, 0x1000000
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_PR_GET_TID_ADDRESS, _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 40, 47, 2
_CAPABILITY_VERSION_3 = 0x20080522
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_SYNC_FILE_RANGE_WRITE, _MFD_CLOEXEC = 2, 1
_IOPRIO_WHO_PROCESS, _IOPRIO_IDLE = 1, 3 << 13
_SYS_IOPRIO_SET = {
    "x86_64": 251, "i686": 289, "aarch64": 30, "riscv64": 30, "loongarch64": 30, "armv7l": 314,
    "ppc64le": 273, "ppc64": 273, "s390x": 282,
}.get(os.uname().machine)  # fmt: skip

# PyDLL keeps the interpreter's lock during a call, as a fork needs.
_libc = ctypes.PyDLL(None, use_errno=True)
_blocking_libc = ctypes.CDLL(None, use_errno=True)
# These are looked up now, so that a job's start does not pay for it.
_syscall, _sched_getcpu = _libc.syscall, _libc.sched_getcpu


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def call(name: str, *arguments: object) -> int:
    """Call a function of libc that returns a word, and that returns -1 when it fails."""
    function = getattr(_blocking_libc, name)
    function.restype = c_long if name in ("ptrace", "shmat", "syscall") else c_int
    return _checked(function(*(c_long(a) if isinstance(a, int) else a for a in arguments)))


def _prctl(option: int, second: object, third: int = 0) -> None:
    _checked(_libc.prctl(c_int(option), second, c_ulong(third), c_ulong(0), c_ulong(0)))


def name_process(name: bytes) -> None:
    """Set the name that `top` shows for this process. Ignores errors."""
    _libc.prctl(_PR_SET_NAME, name, 0, 0, 0)


def adopt_orphans() -> None:
    """Become the parent of each descendant whose own parent dies. Ignores errors."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, c_ulong(1), 0, 0, 0)


def set_idle_io(thread: int) -> None:
    """Let a thread use a disk only when nobody else does. 0 is the caller. Ignores errors."""
    if _SYS_IOPRIO_SET is not None:
        _syscall(_SYS_IOPRIO_SET, _IOPRIO_WHO_PROCESS, thread, _IOPRIO_IDLE)


def current_cpu() -> int:
    """The CPU on which the caller runs, or -1 if the kernel does not tell."""
    cpu: int = _sched_getcpu()
    return cpu


def fork_with(flags: int) -> int:
    """Fork into new namespaces. The caller must have one thread, because libc is bypassed."""
    # libc caches its thread id at this address; its own fork has the kernel renew it likewise.
    tid_address = c_ulong()
    _prctl(_PR_GET_TID_ADDRESS, byref(tid_address))
    if tid_address.value:
        flags |= _CLONE_CHILD_SETTID | _CLONE_CHILD_CLEARTID
    arguments = (c_uint64 * 8)(flags, 0, tid_address.value, 0, signal.SIGCHLD)
    _libc.PyOS_BeforeFork()
    pid: int = _syscall(c_long(_SYS_CLONE3), arguments, c_ulong(ctypes.sizeof(arguments)))
    number = ctypes.get_errno()
    if pid == 0:
        _libc.PyOS_AfterFork_Child()
    else:
        _libc.PyOS_AfterFork_Parent()
    if pid < 0:
        raise OSError(number, os.strerror(number))
    return pid


def unshare(flags: int) -> None:
    _checked(_libc.unshare(c_int(flags)))


def enter_namespace(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        _checked(_libc.setns(fd, 0))
    finally:
        os.close(fd)


def mount(kind: bytes | None, target: str, flags: int, options: bytes | None = None) -> None:
    call("mount", kind, os.fsencode(target), kind, flags, options)


def bind_mount(source: str, target: str) -> None:
    """Show a file, or a folder with all the mounts below it, at `target` too."""
    call("mount", os.fsencode(source), os.fsencode(target), None, _MS_BIND | MS_REC, None)


def unmount(target: str) -> None:
    call("umount2", os.fsencode(target), _MNT_DETACH)


def memory_file(name: str) -> int:
    """A descriptor for a new file that lies in memory."""
    return call("memfd_create", name.encode(), _MFD_CLOEXEC)


def process_descriptor(pid: int) -> int:
    """A descriptor that becomes readable when the process ends."""
    return call("syscall", _SYS_PIDFD_OPEN, pid, 0)


def copy_descriptor(pid: int, fd: int) -> int:
    """A descriptor for the very file that another process has open, with its offset and flags."""
    process = process_descriptor(pid)
    try:
        return call("syscall", _SYS_PIDFD_GETFD, process, fd, 0)
    finally:
        os.close(process)


def disconnect(connection: socket.socket) -> None:
    """Reset a TCP socket, so that it can be bound and connected again."""
    call("connect", connection.fileno(), bytes(16), 16)  # an address of the family AF_UNSPEC


def watch_files(paths: list[str], events: int) -> tuple[int, dict[int, str]]:
    """A non-blocking inotify descriptor, and the path that each number in its events stands for."""
    fd = call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
    try:
        return fd, {call("inotify_add_watch", fd, os.fsencode(p), events): p for p in paths}
    except OSError:
        os.close(fd)
        raise


def created_at(path: str) -> float | None:
    """When a file was created, or None if its file system does not record that."""
    status = (ctypes.c_int64 * 32)()
    call("statx", _AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, status)
    seconds, nanoseconds = status[_STATX_BTIME_WORD : _STATX_BTIME_WORD + 2]
    return float(seconds + nanoseconds / 1e9) if status[0] & _STATX_BTIME else None


def reuse_large_buffers() -> None:
    """Have malloc keep what is freed. Fresh pages for each buffer halve a bulk transfer's speed."""
    with suppress(AttributeError):  # only glibc has it
        _libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        _libc.mallopt(_M_TRIM_THRESHOLD, 16 << 20)


def start_writeback(fd: int) -> None:
    """Start writing a file's dirty pages, so that a later fsync is quick. Ignores errors."""
    _libc.sync_file_range(fd, c_uint64(0), c_uint64(0), _SYNC_FILE_RANGE_WRITE)


def capabilities() -> int:
    """This process's permitted capabilities, as a mask."""
    sets = (c_uint32 * 6)()
    _checked(_libc.capget((c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), sets))
    return int(sets[1] | sets[4] << 32)


def keep_capabilities_across_exec(mask: int) -> None:
    """Keep only these capabilities, and keep them across the next exec."""
    low, high = mask & 0xFFFFFFFF, mask >> 32
    sets = (c_uint32 * 6)(low, low, low, high, high, high)
    _checked(_libc.capset((c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), sets))
    for capability in range(mask.bit_length()):
        if mask >> capability & 1:
            _prctl(_PR_CAP_AMBIENT, c_ulong(_PR_CAP_AMBIENT_RAISE), capability)
