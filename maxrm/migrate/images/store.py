"""One user's images on one host. Any number of processes may use a store at once.

An image is a private folder of CRIU's files and a manifest. It is written as a draft, synced and
then renamed, so it is either whole or absent. A good image goes only when it is dropped. One that
only passes through in a move is not synced; its checksums tell if a power cut has spoilt it.

Images carry copies of the job's programs and libraries. Equal copies are hard links to one file,
and a copy is not sent to a host that has the same content.
"""

import fcntl
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from maxrm.migrate.errors import DISK_FULL, CheckpointError, as_checkpoint_error
from maxrm.migrate.images import transfer
from maxrm.migrate.images.checksums import pieces, remembered_crc, size_and_crc
from maxrm.migrate.images.manifest import (
    Manifest,
    Part,
    copy_part,
    damaged,
    is_plain_name,
    pack,
    unpack,
)
from maxrm.system.linux.files import flocked, sync_path
from maxrm.wire.stored import StrPath, write_atomically

MIB = 1 << 20
DEFAULT_CAP_MIB = 20_480

_MANIFEST = "manifest"
_RESERVE_BYTES = 16 * MIB  # images leave this much of the disk to the runner's records


class ImageStore:
    """One folder of images. Every method raises CheckpointError."""

    def __init__(self, folder: StrPath) -> None:
        self._folder = os.path.abspath(folder)

    def path(self, image: str) -> str:
        if not is_plain_name(image):
            raise CheckpointError(f"{image!r} is not the id of a checkpoint")
        return os.path.join(self._folder, image)

    def manifest(self, image: str) -> Manifest:
        with as_checkpoint_error("read the checkpoint"):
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
        with as_checkpoint_error("read the checkpoint"):
            for part in self.manifest(image).parts if parts is None else parts:
                path = os.path.join(self.path(image), part.name)
                if not os.path.exists(path) or size_and_crc(path) != (part.size, part.crc):
                    raise damaged(f"{part.name} fails its checksum")

    def of_job(self, job: str) -> tuple[str, ...]:
        return tuple(image for owner, image in self.list() if owner == job)

    def keep_copy(self, path: str, draft: str) -> Part:
        """Put a copy of one of the host's files in a draft."""
        part = copy_part(os.path.getsize(path), remembered_crc(path))
        if not self._put_copy(part, path, draft):
            raise CheckpointError(f"{path} changed while it was being saved")
        return part

    @contextmanager
    def local_copies(self, offered: Mapping[Part, str], cap_mib: int) -> Iterator[dict[Part, str]]:
        """Gather those of an image's copies that this host has, given their original paths.

        Yields the path of each, for `receive`.
        """
        with as_checkpoint_error("store the checkpoint"), self.draft(0, cap_mib) as folder:
            found = (part for part, path in offered.items() if self._put_copy(part, path, folder))
            yield {part: os.path.join(folder, part.name) for part in found}

    def read(
        self, image: str, held: Iterable[str] = (), left_out: Collection[str] = ()
    ) -> Iterator[bytes]:
        """The image as a stream for `receive`, in pieces of at most 1 MiB.

        `held` are the job's images that the receiver has. Memory that is in one is not sent again.
        `left_out` are the names of the copies that the receiver already has.
        """
        with as_checkpoint_error("read the checkpoint"):
            packed = self._packed_manifest(image)
            manifest = unpack(packed)
            base = self._choose_base(manifest.job, set(held) - {image})
            head = transfer.field(packed) + transfer.field(base.encode())
            parts = [part for part in manifest.parts if part.name not in left_out]
            yield from transfer.outgoing(head, self.path(image), parts, self._base(base))

    def read_while_dumping(
        self, job: str, held: Iterable[str], is_over: Callable[[float], bool]
    ) -> Iterator[bytes]:
        """The memory of the job's next image, as a stream for `receive_while_dumping`."""
        with as_checkpoint_error("read the checkpoint"):
            base = self._choose_base(job, set(held))
            yield transfer.field(base.encode())
            yield from transfer.while_dumping(self._draft_of(job), self._base(base), is_over)

    @contextmanager
    def receive_while_dumping(
        self, chunks: Iterable[bytes], size: int, cap_mib: int, sync: bool
    ) -> Iterator[dict[Part, str]]:
        """Yields the path of each file that has arrived, for `receive`. `size` is an estimate."""
        with as_checkpoint_error("store the checkpoint"), self.draft(size, cap_mib) as folder:
            stream = transfer.Incoming(chunks)
            base = self._base(stream.field().decode(errors="replace"))
            parts = stream.write_while_dumping(folder, base, sync)
            yield {part: os.path.join(folder, part.name) for part in parts}

    def receive(
        self,
        image: str,
        chunks: Iterable[bytes],
        cap_mib: int = DEFAULT_CAP_MIB,
        sync: bool = True,
        at_hand: Mapping[Part, str] | None = None,
    ) -> None:
        """Check a stream from `read`, cut anywhere, and store it, if not yet held.

        The stream leaves out the parts that are `at_hand`, from `local_copies` and
        `receive_while_dumping`.
        """
        stream, at_hand = transfer.Incoming(chunks), at_hand or {}
        with as_checkpoint_error("store the checkpoint"):
            if self._holds_intact(image):
                stream.skip_rest()
                if sync:  # a move may have stored it without a sync
                    self.sync(image)
                return
            packed = stream.field()
            manifest, base = unpack(packed), stream.field().decode(errors="replace")
            size = sum(part.size for part in manifest.parts if part not in at_hand)
            with self.draft(size, cap_mib) as draft, self._base_dropped_if_damaged(base) as earlier:
                for part in manifest.parts:
                    if part in at_hand:
                        os.link(at_hand[part], os.path.join(draft, part.name))
                    else:
                        stream.write_part(draft, part, earlier, sync)
                if stream.skip_rest():
                    raise damaged("it is longer than its manifest says")
                self._publish(draft, image, packed, sync)

    @contextmanager
    def draft(self, size: int, cap_mib: int, *, job: str = "") -> Iterator[str]:
        """An empty folder with room for `size` bytes, which is removed unless it is committed.

        A dump names its `job`, so that `read_while_dumping` can find it.
        """
        os.makedirs(self._folder, 0o700, exist_ok=True)
        self.sweep()
        self._require_under_cap(size, cap_mib)
        free = shutil.disk_usage(self._folder).free
        if free < size + _RESERVE_BYTES:
            raise CheckpointError(
                f"{DISK_FULL} ({size // MIB} MiB needed, {free // MIB} free)", "disk_full"
            )
        with flocked(self._folder, fcntl.LOCK_SH):  # keeps `sweep` off until the draft is locked
            is_named = job and not os.path.exists(self._draft_of(job))
            draft = self._draft_of(job) if is_named else self._hidden_path()
            os.mkdir(draft, 0o700)
            lock = os.open(draft, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            os.close(lock)

    def commit(
        self, draft: str, image: str, manifest: Manifest, cap_mib: int, *, sync: bool = True
    ) -> None:
        """Make the files in a draft an image."""
        self._require_under_cap(0, cap_mib)
        self._publish(draft, image, pack(manifest), sync)

    def sync(self, image: str) -> None:
        """Make an image durable that was committed without `sync`."""
        with as_checkpoint_error("store the checkpoint"):
            _sync_files(self.path(image))
            sync_path(self._folder)

    def drop(self, image: str) -> None:
        """Remove an image, if it is here."""
        shutil.rmtree(self.withdraw(image), ignore_errors=True)

    def withdraw(self, image: str) -> str:
        """Hide an image, which is quicker than `drop`. `sweep` removes the returned folder."""
        hidden = self._hidden_path()
        with as_checkpoint_error("remove the checkpoint"), suppress(FileNotFoundError):
            try:
                os.rename(self.path(image), hidden)
            except OSError:  # even a new name can need room on a full disk
                shutil.rmtree(self.path(image))
        return hidden

    def sweep(self) -> None:
        """Remove withdrawn images, and the drafts of processes that died."""
        with suppress(FileNotFoundError), flocked(self._folder, fcntl.LOCK_EX):
            for name in self._names():
                path = os.path.join(self._folder, name)
                if name.startswith("."):
                    with suppress(OSError), flocked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                        shutil.rmtree(path)

    def _publish(self, draft: str, image: str, packed: bytes, sync: bool) -> None:
        write_atomically(os.path.join(draft, _MANIFEST), packed, sync=False)
        if sync:
            _sync_files(draft)
        with flocked(self._folder, fcntl.LOCK_EX):
            is_held = self._holds_intact(image) and self._packed_manifest(image) == packed
            if not is_held:
                self.drop(image)
                os.rename(draft, self.path(image))
        if sync and is_held:
            _sync_files(self.path(image))
        if sync:
            sync_path(self._folder)

    def _put_copy(self, part: Part, original: str, folder: str) -> bool:
        """Link the copy from another image, or copy the original. False if neither matches."""
        target = os.path.join(folder, part.name)
        for image in (name for name in self._names() if not name.startswith(".")):
            with suppress(FileNotFoundError, FileExistsError):
                os.link(os.path.join(self._folder, image, part.name), target)
                if size_and_crc(target) == (part.size, part.crc):
                    return True
                os.unlink(target)
        if not os.path.exists(target) and _has_content(original, part):
            transfer.Incoming(pieces(original)).write_part(folder, part, {}, to_sync=False)
        return os.path.exists(target)

    def _choose_base(self, job: str, held: set[str]) -> str:
        common = held.intersection(self.of_job(job))
        return max(filter(self._has_sizes, common), key=self._made_at, default="")

    def _base(self, image: str) -> transfer.Base:
        return transfer.comparable(self.path(image), self.manifest(image)) if image else {}

    @contextmanager
    def _base_dropped_if_damaged(self, base: str) -> Iterator[transfer.Base]:
        """A base that spoils a copy is dropped, so that the next try goes without it."""
        earlier = self._base(base)
        try:
            yield earlier
        except (CheckpointError, OSError):
            if base and not self._holds_intact(base):
                self.drop(base)
            raise

    def _has_sizes(self, image: str) -> bool:
        with suppress(CheckpointError, OSError):
            parts = self.manifest(image).parts
            return all(os.path.getsize(f"{self.path(image)}/{p.name}") == p.size for p in parts)
        return False

    def _made_at(self, image: str) -> float:
        return os.path.getmtime(self.path(image))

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
            raise CheckpointError("the checkpoint is no longer on this host", "image_missing")
        try:
            return b"".join(pieces(os.path.join(self.path(image), _MANIFEST)))
        except FileNotFoundError:
            raise damaged("its manifest is missing") from None

    def _require_under_cap(self, more: int, cap_mib: int) -> None:
        sizes: dict[int, int] = {}  # by inode, as images share their copies
        for name in self._names():
            with suppress(OSError), os.scandir(os.path.join(self._folder, name)) as entries:
                sizes |= {entry.inode(): entry.stat().st_size for entry in entries}
        if (total := more + sum(sizes.values())) > cap_mib * MIB:
            raise CheckpointError(
                f"your checkpoints on this host would take {-(-total // MIB)} MiB, "
                f"over the pool's cap of {cap_mib} MiB",
                "over_cap",
            )

    def _names(self) -> Iterable[str]:
        try:
            return sorted(os.listdir(self._folder))
        except FileNotFoundError:
            return ()

    def _draft_of(self, job: str) -> str:
        return os.path.join(self._folder, f".dump-{job}")

    def _hidden_path(self) -> str:
        return os.path.join(self._folder, f".{os.urandom(6).hex()}")


def _has_content(path: str, part: Part) -> bool:
    with suppress(OSError):
        has_size = os.path.isfile(path) and os.path.getsize(path) == part.size
        return has_size and remembered_crc(path) == part.crc
    return False


def _sync_files(folder: str) -> None:
    for name in os.listdir(folder):
        sync_path(os.path.join(folder, name))
    sync_path(folder)
