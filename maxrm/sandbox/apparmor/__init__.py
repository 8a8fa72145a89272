"""The launcher and the AppArmor profile with which maxrm gets user namespaces on Ubuntu.

Since 24.04, Ubuntu gives capabilities in a user namespace only to programs whose profile says so.
A profile belongs to a path, so root installs the two files in this folder. The runner then starts
itself again through the launcher, and each supervisor leaves the profile before it starts a job.
"""

import os
import shlex
import sys
from contextlib import suppress

LAUNCHER = "/usr/local/libexec/maxrm-launcher"

_PROFILE_FILE = "/etc/apparmor.d/maxrm-launcher"
_OWN_PROFILE = "/proc/self/attr/apparmor/current"
_RESTARTED = "MAXRM_THROUGH_LAUNCHER"


def enter_profile() -> None:
    """Start this program again through the launcher, if the host has one."""
    if not os.environ.pop(_RESTARTED, "") and os.access(LAUNCHER, os.X_OK):
        command = [LAUNCHER, sys.executable, *sys.orig_argv[1:]]
        os.execve(LAUNCHER, command, {**os.environ, _RESTARTED: "1"})


def leave_profile() -> None:
    """A job must not create namespaces by it, nor carry its name to a host that lacks it."""
    with suppress(OSError), open(_OWN_PROFILE, "r+b", buffering=0) as file:
        if file.read().startswith(b"maxrm-launcher "):
            os.pwrite(file.fileno(), b"changeprofile unconfined", 0)


def install_line() -> str:
    """The shell line for an admin. The caller reads the files, since root may not on NFS."""
    folder = shlex.quote(os.path.dirname(__file__))
    return (
        f"cat {folder}/launcher | sudo install -D /dev/stdin {LAUNCHER}"
        f" && cat {folder}/profile | sudo install -m 644 /dev/stdin {_PROFILE_FILE}"
        f" && sudo apparmor_parser -r {_PROFILE_FILE}"
    )
