"""Where maxrm keeps its files: state on local disk, and settings in the XDG config folder."""

import os
import stat
from contextlib import suppress

from maxrm.model.errors import InvalidInput, Refused

DEFAULT_STATE_ROOT = "/var/tmp"


def config_folder() -> str:
    """The caller's settings and keys. It may not exist yet."""
    base = os.environ.get("XDG_CONFIG_HOME", "")
    if not os.path.isabs(base):
        base = os.path.join(os.path.expanduser("~"), ".config")
    return os.path.join(base, "maxrm")


def state_path(pool_id: str, root: str | None = None) -> str:
    """The name of the caller's state folder for a pool on this host. Nothing is made or checked."""
    if not (pool_id.isascii() and pool_id.replace("-", "").replace("_", "").isalnum()):
        raise InvalidInput(f"{pool_id!r} is not the id of a pool")
    return os.path.join(root or DEFAULT_STATE_ROOT, f"maxrm-{os.geteuid()}", pool_id)


def tmpdir_of(job: str) -> str:
    """A job's scratch folder, within its user's state folder on its host."""
    return f"runner/tmp/{job}"


def state_folder(pool_id: str, root: str | None = None) -> str:
    """The caller's private state folder for a pool on this host, made if need be.

    `root` is the pool's `config.state_dir`. Raises Refused if the folder cannot be made, or if
    someone else could have put it there.
    """
    folder = state_path(pool_id, root)
    users_folder = os.path.dirname(folder)
    try:
        _make_root(os.path.dirname(users_folder))
        _make_private(users_folder)
        _make_private(folder)
    except OSError as error:
        raise Refused(
            f"cannot make the state folder {folder}: {error.strerror}; name a writable folder on "
            'local disk with <state dir="..."/>, or MAXRM_STATE_DIR for a pool of this machine'
        ) from None
    return folder


def _make_root(root: str) -> None:
    """A root that maxrm makes is like /var/tmp, as every user of the pool needs a folder in it."""
    if not os.path.isdir(root):
        os.makedirs(os.path.dirname(root.rstrip("/")) or ".", exist_ok=True)
        with suppress(FileExistsError):
            os.mkdir(root)
            os.chmod(root, 0o1777)


def _make_private(folder: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    found = os.lstat(folder)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        what = "belongs to another user" if stat.S_ISDIR(found.st_mode) else "is a link or a file"
        raise Refused(
            f"the state folder {folder} {what}; have it removed, or move the state with "
            '<state dir="..."/>, or MAXRM_STATE_DIR for a pool of this machine'
        )
    if stat.S_IMODE(found.st_mode) != 0o700:
        os.chmod(folder, 0o700)
