"""The names and homes of user accounts. This loads on Windows too, which has no `pwd`."""

import os
from functools import lru_cache
from typing import NamedTuple


def find_user_name(uid: int) -> str | None:
    """None if the id has no name. This is not cached, so it can be used to grant access."""
    import pwd

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None


@lru_cache(maxsize=1024)
def user_name(uid: int) -> str:
    """The user's name, or the id as text if it has none."""
    return find_user_name(uid) or str(uid)


def account_name() -> str:
    """The name of the account that this process runs as."""
    if hasattr(os, "geteuid"):
        return user_name(os.geteuid())
    import getpass

    return getpass.getuser()


def account_home() -> str:
    """The home in which ssh looks for its configuration. On Unix, ssh ignores $HOME."""
    if not hasattr(os, "geteuid"):
        return os.path.expanduser("~")
    import pwd

    return pwd.getpwuid(os.geteuid()).pw_dir


class Identity(NamedTuple):
    uid: int
    gid: int
    group: str


@lru_cache(maxsize=1024)
def identity(user: str) -> Identity:
    """The user's numbers on this machine, which are -1 if it has no such account."""
    import grp
    import pwd

    try:
        entry = pwd.getpwnam(user)
        return Identity(entry.pw_uid, entry.pw_gid, grp.getgrgid(entry.pw_gid).gr_name)
    except KeyError:
        return Identity(-1, -1, "")
