"""Small private files, which carry a format version and are replaced atomically."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeVar

from maxrm.model.errors import InvalidInput, NewerFormat
from maxrm.wire.transport.codec import Malformed, decode, encode

T = TypeVar("T")
StrPath = str | os.PathLike[str]

DEPLOYMENT_FILE = "deployment"  # in a host's state folder


@contextmanager
def atomic_writer(path: StrPath, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Yield a new file, which replaces `path` if the block ends without an exception.

    Only its owner can read it. With `sync` it survives a power cut.
    """
    folder, name = os.path.split(path)
    # The name is cut, since the file's own may be as long as the system allows.
    draft = os.path.join(folder, f"{name[:50]}.{os.urandom(4).hex()}.new")
    try:
        with open(draft, "xb", opener=lambda new, flags: os.open(new, flags, 0o600)) as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.filename == draft:
            error.filename = os.fspath(path)
        raise
    if sync and hasattr(os, "O_DIRECTORY"):  # Windows cannot open a folder
        descriptor = os.open(folder or ".", os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_atomically(path: StrPath, data: bytes, *, sync: bool = True) -> None:
    with atomic_writer(path, sync=sync) as file:
        file.write(data)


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
