"""One user's images on one host. Any number of processes may use a store at once.

An image is a private folder of CRIU's files and a manifest. It is written as a draft, synced and
then renamed, so it is either whole or absent. A good image goes only when it is dropped.
"""

import fcntl
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from maxrm.migrate import linux
from maxrm.migrate.checksums import PIECE_BYTES, pieces, size_and_crc
from maxrm.migrate.errors import DISK_FULL, CheckpointError, explained
from maxrm.migrate.manifest import Manifest, Part, damaged, is_plain_name, pack, unpack
from maxrm.wire.stored import StrPath, write_atomically

MIB = 1 << 20
DEFAULT_CAP_MIB = 20_480

_MANIFEST = "manifest"
_MOST_MANIFEST_BYTES = 64 * MIB
_SPARE_BYTES = 16 * MIB  # images leave this much of the disk to the runner's records
_WRITEBACK_BYTES = 8 * MIB


class ImageStore:
    """Every method raises CheckpointError."""

    def __init__(self, folder: StrPath) -> None:
        self._folder = os.path.abspath(folder)

    def path(self, image: str) -> str:
        if not is_plain_name(image):
            raise CheckpointError(f"{image!r} is not the id of a checkpoint")
        return os.path.join(self._folder, image)

    def manifest(self, image: str) -> Manifest:
        with explained("read the checkpoint"):
            return unpack(self._packed_manifest(image))

    def list(self) -> list[tuple[str, str]]:
        """Job and id of each image whose manifest can be read."""
        found = []
        for name in self._names():
            with suppress(CheckpointError):
                found.append((self.manifest(name).job, name))
        return found

    def verify(self, image: str, parts: Iterable[Part] | None = None) -> None:
        """Check every byte of the image, or of some of its parts, against the manifest."""
        with explained("read the checkpoint"):
            for part in self.manifest(image).parts if parts is None else parts:
                path = os.path.join(self.path(image), part.name)
                if not os.path.exists(path) or size_and_crc(path) != (part.size, part.crc):
                    raise damaged(f"{part.name} fails its checksum")

    def read(self, image: str) -> Iterator[bytes]:
        """The image as a stream for `receive`, in pieces of at most 1 MiB."""
        with explained("read the checkpoint"):
            packed = self._packed_manifest(image)
            parts = unpack(packed).parts
            head = len(packed).to_bytes(4, "big") + packed
            yield from (head[at : at + PIECE_BYTES] for at in range(0, len(head), PIECE_BYTES))
            for part in parts:
                yield from pieces(os.path.join(self.path(image), part.name))

    def receive(self, image: str, chunks: Iterable[bytes], cap_mib: int = DEFAULT_CAP_MIB) -> None:
        """Check a stream from `read`, cut anywhere, and store it durably, if not yet held."""
        stream = _Stream(chunks)
        with explained("store the checkpoint"):
            if self._holds_intact(image):
                stream.skip_rest()
                return
            length = int.from_bytes(b"".join(stream.take(4)), "big")
            if length > _MOST_MANIFEST_BYTES:
                raise damaged("its manifest is too long")
            packed = b"".join(stream.take(length))
            manifest = unpack(packed)
            with self.draft(manifest.size, cap_mib) as draft:
                for part in manifest.parts:
                    _receive_part(draft, part, stream)
                if stream.skip_rest():
                    raise damaged("it is longer than its manifest says")
                self._publish(draft, image, manifest.parts, packed)

    @contextmanager
    def draft(self, size: int, cap_mib: int) -> Iterator[str]:
        """An empty folder with room for `size` bytes, which is removed unless it is committed."""
        os.makedirs(self._folder, 0o700, exist_ok=True)
        self.sweep()
        self._require_under_cap(size, cap_mib)
        free = shutil.disk_usage(self._folder).free
        if free < size + _SPARE_BYTES:
            raise CheckpointError(f"{DISK_FULL} ({size // MIB} MiB needed, {free // MIB} free)")
        draft = self._hidden_path()
        with _locked(self._folder, fcntl.LOCK_SH):  # keeps `sweep` off until the draft is locked
            os.mkdir(draft, 0o700)
            claim = os.open(draft, os.O_RDONLY)
            fcntl.flock(claim, fcntl.LOCK_EX)
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            os.close(claim)

    def commit(self, draft: str, image: str, manifest: Manifest, cap_mib: int) -> None:
        """Make the files in a draft an image."""
        self._require_under_cap(0, cap_mib)
        self._publish(draft, image, manifest.parts, pack(manifest))

    def drop(self, image: str) -> None:
        """Remove an image, if it is here."""
        doomed = self._hidden_path()
        with explained("remove the checkpoint"), suppress(FileNotFoundError):
            try:
                os.rename(self.path(image), doomed)
            except OSError:  # even a new name can need room on a full disk
                doomed = self.path(image)
            shutil.rmtree(doomed)

    def drop_job(self, job: str) -> None:
        for owner, image in self.list():
            if owner == job:
                self.drop(image)

    def sweep(self) -> None:
        """Remove the drafts of processes that died."""
        with suppress(FileNotFoundError), _locked(self._folder, fcntl.LOCK_EX):
            for name in self._names():
                path = os.path.join(self._folder, name)
                if name.startswith("."):
                    with suppress(OSError), _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                        shutil.rmtree(path)

    def _publish(self, draft: str, image: str, parts: Iterable[Part], packed: bytes) -> None:
        for part in parts:
            _sync(os.path.join(draft, part.name))
        write_atomically(os.path.join(draft, _MANIFEST), packed)
        with _locked(self._folder, fcntl.LOCK_EX):
            if os.path.exists(self.path(image)):
                if self._holds_intact(image) and self._packed_manifest(image) == packed:
                    return
                self.drop(image)
            os.rename(draft, self.path(image))
        _sync(self._folder)

    def _holds_intact(self, image: str) -> bool:
        if not os.path.exists(self.path(image)):
            return False
        try:
            self.verify(image)
        except CheckpointError:
            return False
        return True

    def _packed_manifest(self, image: str) -> bytes:
        if not os.path.isdir(self.path(image)):
            raise CheckpointError("the checkpoint is no longer on this host")
        return b"".join(pieces(os.path.join(self.path(image), _MANIFEST)))

    def _require_under_cap(self, more: int, cap_mib: int) -> None:
        total = more
        for name in self._names():
            with suppress(OSError), os.scandir(os.path.join(self._folder, name)) as entries:
                total += sum(entry.stat().st_size for entry in entries)
        if total > cap_mib * MIB:
            raise CheckpointError(
                f"your checkpoints on this host would take {-(-total // MIB)} MiB, "
                f"over the pool's cap of {cap_mib} MiB"
            )

    def _names(self) -> Iterable[str]:
        try:
            return sorted(os.listdir(self._folder))
        except FileNotFoundError:
            return ()

    def _hidden_path(self) -> str:
        return os.path.join(self._folder, f".{os.urandom(6).hex()}")


class _Stream:
    """Chunks of any size, taken in counted runs without copying."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")

    def take(self, count: int) -> Iterator[memoryview]:
        while count:
            if not self._rest:
                chunk = next(self._chunks, None)
                if chunk is None:
                    raise CheckpointError("the copy of the checkpoint was cut short")
                self._rest = memoryview(chunk)
            piece, self._rest = self._rest[:count], self._rest[count:]
            count -= len(piece)
            yield piece

    def skip_rest(self) -> int:
        return len(self._rest) + sum(map(len, self._chunks))


def _receive_part(draft: str, part: Part, stream: _Stream) -> None:
    crc = unwritten = 0
    fd = os.open(os.path.join(draft, part.name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(fd, "wb") as file:
        for piece in stream.take(part.size):
            crc = zlib.crc32(piece, crc)
            unwritten += file.write(piece)
            if unwritten >= _WRITEBACK_BYTES:
                linux.start_writeback(fd)
                unwritten = 0
    if crc != part.crc:
        raise damaged(f"{part.name} fails its checksum")


@contextmanager
def _locked(path: str, how: int) -> Iterator[None]:
    fd = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(fd, how)
        yield
    finally:
        os.close(fd)


def _sync(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
