"""Makes this Python lack what Windows or macOS lacks. A test runs it before its own program."""

import _socket
import importlib
import os
import signal
import socket
import subprocess  # noqa: F401 (on Linux it cannot be imported without some of the names below)
import sys

UNIX_MODULES = ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty")
# These are missing from the `os` module of CPython 3.11 for Windows.
UNIX_NAMES_OF_OS = """
    O_CLOEXEC O_DIRECTORY O_NOCTTY O_NOFOLLOW O_NONBLOCK O_PATH O_SYNC O_TMPFILE chown confstr
    copy_file_range environb eventfd fchdir fchmod fchown fdatasync fork forkpty fstatvfs fwalk
    get_blocking getegid getenvb geteuid getgid getgrouplist getgroups getloadavg getpgid getpgrp
    getpriority getsid getuid getxattr killpg lchown lockf memfd_create mkfifo nice openpty pathconf
    pidfd_open pipe2 posix_fadvise posix_fallocate posix_spawn posix_spawnp pread pwrite readv
    register_at_fork sched_getaffinity sendfile set_blocking setpgid setsid splice statvfs sync
    sysconf tcgetpgrp tcsetpgrp ttyname uname wait wait4 waitid writev
"""
UNIX_NAMES_OF_SOCKET = """
    AF_UNIX MSG_DONTWAIT MSG_NOSIGNAL SCM_RIGHTS SOCK_CLOEXEC SOCK_NONBLOCK SO_PEERCRED recv_fds
    send_fds
"""
WINDOWS_NAMES_OF_SIGNAL = """
    Handlers NSIG SIGABRT SIGFPE SIGILL SIGINT SIGSEGV SIGTERM SIG_DFL SIG_IGN Signals
    default_int_handler getsignal raise_signal set_wakeup_fd signal strsignal valid_signals
"""


def become_windows():
    os.environ["NUMPY_MADVISE_HUGEPAGE"] = "0"  # or numpy's build for Linux calls os.uname
    sys.modules.update(dict.fromkeys(UNIX_MODULES))
    del _socket.socketpair
    importlib.reload(socket)  # which then makes its pairs over loopback, as on Windows
    unix_signals = {name for name in dir(signal) if name[0] != "_"}
    for module, names in (
        (os, UNIX_NAMES_OF_OS.split()),
        (socket, UNIX_NAMES_OF_SOCKET.split()),
        (signal, unix_signals - set(WINDOWS_NAMES_OF_SIGNAL.split())),
    ):
        for name in names:
            vars(module).pop(name, None)


def become_macos():
    system = os.uname_result(("Darwin", "laptop", "24.0.0", "", "arm64"))
    os.uname = lambda: system
