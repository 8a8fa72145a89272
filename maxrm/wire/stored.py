"""Small private files that carry a format version and are replaced atomically."""

import os
from contextlib import suppress
from typing import Any, TypeVar

from maxrm.model.errors import InvalidInput, NewerFormat
from maxrm.wire.transport.codec import Malformed, decode, encode

T = TypeVar("T")
StrPath = str | os.PathLike[str]

DEPLOYMENT_FILE = "deployment"  # in a host's state folder


def write_atomically(path: StrPath, data: bytes, *, sync: bool = True) -> None:
    """Replace the file, readable by its owner alone. With `sync` it survives a power cut."""
    draft = f"{os.fspath(path)}.{os.urandom(4).hex()}.new"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    if sync:
        folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def refuse_newer(what: object, found: int, known: int) -> None:
    if found > known:
        raise NewerFormat(
            f"{what} has format {found}, and this maxrm reads up to {known}; upgrade maxrm"
        )


def save(path: StrPath, value: object, *, version: int = 1, sync: bool = True) -> None:
    write_atomically(path, encode((version, encode(value))), sync=sync)


def load(path: StrPath, kind: type[T] | Any, *, version: int = 1) -> T:
    """Raises OSError, InvalidInput if the file is damaged, or NewerFormat."""
    with open(path, "rb") as file:
        data = file.read()
    try:
        versioned: tuple[int, bytes] = decode(data, tuple[int, bytes])
        found, body = versioned
        refuse_newer(path, found, version)
        return decode(body, kind)
    except Malformed as error:
        raise InvalidInput(f"{path} is damaged ({error})") from None
