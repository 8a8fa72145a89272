"""The pools that this user belongs to, as kept in their config folder."""

import os
import re
import zlib
from contextlib import suppress

from msgspec import Struct

from maxrm.model.errors import InvalidInput, NotFound, Refused
from maxrm.model.pools.config import EMBEDDED_NAME, NAME_PATTERN
from maxrm.model.pools.deployment import Membership
from maxrm.wire import stored
from maxrm.wire.folders import config_folder, state_path

_ENTRY_FILE, _DEFAULT_FILE = "membership", "default-pool"


class Entry(Struct, frozen=True, kw_only=True):
    """The contents of a pool's membership file."""

    membership: Membership
    state_dir: str | None = None
    down: bool = False  # this user took it down
    version: str = ""  # of the maxrm that started it last
    checked_at: float | None = None  # of a joined pool: when it was last asked for its schedulers


def folder_of(name: str) -> str:
    """A pool's config folder. The embedded pool has one per machine, as homes may be shared."""
    if name == EMBEDDED_NAME:
        root = embedded_state_root()
        suffix = f"-{zlib.crc32(os.fsencode(root)):08x}" if root else ""
        return os.path.join(config_folder(), "machines", os.uname().nodename + suffix)
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(f"{name!r} is not the name of a pool")
    return os.path.join(config_folder(), "pools", name)


def ensure_folder_of(name: str) -> str:
    folder = folder_of(name)
    os.makedirs(config_folder(), 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    return folder


def accepted_keys_file() -> str:
    """The SSH host keys that the user has confirmed, other than for one pool of their own."""
    return os.path.join(config_folder(), "known_hosts")


def embedded_state_root() -> str | None:
    root = os.environ.get("MAXRM_STATE_DIR")
    return os.path.abspath(root) if root else None


def chosen_name(name: str | None) -> str:
    """The pool that is meant: the one named, else MAXRM_POOL, the default, or the embedded one."""
    return name or os.environ.get("MAXRM_POOL") or default_name() or EMBEDDED_NAME


def default_name() -> str | None:
    try:
        with open(os.path.join(config_folder(), _DEFAULT_FILE), errors="replace") as file:
            return file.read().strip() or None
    except (FileNotFoundError, NotADirectoryError):
        return None


def make_default(name: str) -> None:
    stored.write_atomically(os.path.join(config_folder(), _DEFAULT_FILE), f"{name}\n".encode())


def known_names() -> list[str]:
    folder = os.path.join(config_folder(), "pools")
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(name for name in names if os.path.exists(f"{folder}/{name}/{_ENTRY_FILE}"))


def find_entry(name: str) -> Entry | None:
    try:
        return stored.load(os.path.join(folder_of(name), _ENTRY_FILE), Entry)
    except (FileNotFoundError, NotADirectoryError):
        return None


def entry_of(name: str) -> Entry:
    entry = find_entry(name)
    if entry is None:
        names = ", ".join([*known_names(), EMBEDDED_NAME])
        raise NotFound(
            f"you belong to no pool called {name} (only to: {names}); start it with 'maxrm up', "
            "join it with 'maxrm join HOST', or choose another with MAXRM_POOL"
        )
    return entry


def refuse_a_joined_name(name: str) -> None:
    """Raise if the caller is about to make a pool with the name of one that they have joined."""
    if find_entry(name):
        raise Refused(
            f"you have joined someone else's pool called {name}; give yours another name with "
            '<pool name="...">, or leave that one'
        )


def may_be_up(entry: Entry) -> bool:
    """The answer is certain only for a pool of this machine."""
    address = entry.membership.address
    if address.embedded:
        from maxrm.pool.daemon.control import daemon_pid  # imported late: it needs Unix

        return daemon_pid(state_path(address.pool_id, entry.state_dir)) is not None
    return not entry.down


def save_entry(name: str, entry: Entry) -> None:
    stored.save(os.path.join(ensure_folder_of(name), _ENTRY_FILE), entry)


def forget_entry(name: str) -> None:
    if default_name() == name:
        os.unlink(os.path.join(config_folder(), _DEFAULT_FILE))
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(folder_of(name), _ENTRY_FILE))
