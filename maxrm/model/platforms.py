"""What kind of system this process runs on, and the errors for what cannot work there.

A pool's hosts run Linux, but its users may submit from Windows or macOS. So `maxrm.client`,
`maxrm.cli` and `maxrm.gui` import Unix-only code only inside a function, after a call of
`require_unix` or `require_linux`. An import contract in pyproject.toml lists each such import.
"""

import os

from maxrm.model.errors import Refused

# A job's paths and signals are those of a Linux host, whatever system it is submitted from.
DEV_NULL = "/dev/null"
_SIGNAL_NAMES = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
    "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
LINUX_SIGNALS = {name: number for number, name in enumerate(_SIGNAL_NAMES.split(), 1)} | {
    "RTMIN": 34, "RTMAX": 64, "IOT": 6, "CLD": 17, "POLL": 29,
}  # fmt: skip


def is_unix() -> bool:
    """Whether this system has Unix users, terminals and paths, as Linux and macOS do."""
    return hasattr(os, "uname")


def is_linux() -> bool:
    return is_unix() and os.uname().sysname == "Linux"


def machine_name() -> str:
    """This machine's host name. It avoids `socket`, whose import would slow short commands."""
    return os.uname().nodename if is_unix() else os.environ.get("COMPUTERNAME", "localhost")


def require_unix(what: str, remedy: str = "do it on one of the pool's hosts") -> None:
    """Raise Refused on Windows. `what` is the subject of the message, such as "staging files"."""
    if not is_unix():
        raise Refused(f"{what} needs Linux or another Unix; {remedy}")


def require_linux(what: str, remedy: str) -> None:
    """Raise Refused on any other system."""
    if not is_linux():
        raise Refused(f"{what} needs Linux; {remedy}")
