"""What an image records beside CRIU's own files."""

import zlib

from msgspec import Struct

from maxrm.migrate.errors import CheckpointError
from maxrm.wire.stored import refuse_newer
from maxrm.wire.transport.codec import Malformed, decode, encode

VERSION = 2
MEMORY_PREFIX = "pages-"  # of the files of raw pages, which CRIU only appends to and never parses
COPY_PREFIX = "copy-"  # of the copies of programs and libraries, which are named by their content


class Part(Struct, frozen=True, array_like=True):
    """One file of an image."""

    name: str
    size: int
    crc: int

    @property
    def is_memory(self) -> bool:
        return self.name.startswith(MEMORY_PREFIX)

    @property
    def is_copy(self) -> bool:
        return self.name.startswith(COPY_PREFIX)


class HeldFile(Struct, frozen=True, array_like=True):
    """A file that the job had open or mapped. Inode and device numbers differ between hosts."""

    path: str
    size: int
    crc: int | None = None
    mtime_ns: int | None = None
    code: bool = False  # a program or a library
    locks: tuple[tuple[str, bool, int, int], ...] = ()  # kind, exclusive, start, length
    copy: str = ""  # the part that holds its content, if the image carries it


class Frozen(Struct, frozen=True, kw_only=True):
    """What a restore must know about the job at the moment of the dump."""

    pid: int
    last_pid: int
    uid: int
    gid: int
    clocks: tuple[int, int]
    streams: tuple[str | None, ...]  # CRIU's names for stdin, stdout and stderr; None for a file
    terminal_modes: tuple[int | tuple[int, ...], ...] = ()
    log_sizes: tuple[int, ...] = ()
    files: tuple[HeldFile, ...] = ()


class Manifest(Struct, frozen=True, kw_only=True):
    job: str
    parts: tuple[Part, ...]
    frozen: Frozen
    notes: bytes = b""  # for the supervisor's use

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def holds_locks(self) -> bool:
        """An image with locks can be restored only once the dumped job has been killed."""
        return any(file.locks for file in self.frozen.files)


def copy_part(size: int, crc: int) -> Part:
    return Part(f"{COPY_PREFIX}{crc:08x}-{size}", size, crc)


def damaged(detail: str) -> CheckpointError:
    return CheckpointError(f"the checkpoint is damaged ({detail})", "image_corrupt")


def pack(manifest: Manifest) -> bytes:
    body = VERSION.to_bytes(2, "big") + encode(manifest)
    return zlib.crc32(body).to_bytes(4, "big") + body


def unpack(data: bytes) -> Manifest:
    """Raises CheckpointError, or NewerFormat."""
    if len(data) < 6 or zlib.crc32(data[4:]) != int.from_bytes(data[:4], "big"):
        raise damaged("its manifest fails its checksum")
    refuse_newer("the checkpoint", int.from_bytes(data[4:6], "big"), VERSION)
    try:
        manifest: Manifest = decode(data[6:], Manifest)
    except Malformed as error:
        raise damaged(str(error)) from None
    if not all(is_plain_name(part.name) and part.size >= 0 for part in manifest.parts):
        raise damaged("its manifest lists an impossible file")
    return manifest


def is_plain_name(name: str) -> bool:
    return name.isprintable() and name[:1] not in ("", ".") and "/" not in name
