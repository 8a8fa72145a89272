"""The io_uring with which libuv, and so Node.js, Julia and CMake, batches its calls to epoll.

CRIU cannot save any io_uring. This one holds nothing between two batches, so it is closed for the
dump, and a new one takes its place afterwards. Linux will not map a ring at a given address, so
the new one is built on the job's own memory, which needs Linux 6.10. Other rings are blockers.
"""

import ctypes
import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from msgspec import Struct

from maxrm.migrate.errors import CheckpointError, undoing
from maxrm.migrate.inventory import Inventory
from maxrm.migrate.resources.nameless_files import MAP_FIXED
from maxrm.system.linux import libc, proc, ptrace
from maxrm.system.linux.proc import Descriptor
from maxrm.system.linux.ptrace import Call, TracedProcess

RING = "anon_inode:[io_uring]"

_ENTRIES, _ENTRY_BYTES, _QUEUES_BYTES = 256, 64, 3 * mmap.PAGESIZE
_ENTRIES_OFFSET = 0x10000000
_UNUSED, _EPOLL_CTL = 0, 29
_ON_OWN_MEMORY = 1 << 14
_PARAMETERS = struct.Struct("III60xQ32xQ")  # io_uring_params: its flags and the two addresses
_INDEX_ARRAY = struct.Struct("64xI")  # the same: where the kernel looks for the entries' order


class Ring(Struct, array_like=True):
    pid: int
    fd: int
    queues: int  # the addresses of its two mappings
    entries: int


class Rings:
    """Finds a job's rings. One that was made here has no named mappings, so it is remembered."""

    def __init__(self) -> None:
        self._made: dict[int, Ring] = {}  # by inode

    def can_save_all(self, held: Inventory) -> bool:
        return all(self._identify(descriptor) for descriptor in _descriptors(held))

    def transient_blocker(self, held: Inventory) -> str | None:
        descriptors = _descriptors(held)
        is_shared = len({os.stat(each.link).st_ino for each in descriptors}) < len(descriptors)
        if is_shared or any(self._is_in_use(descriptor) for descriptor in descriptors):
            return "its io_uring is never idle"
        return None

    @contextmanager
    def closed(self, held: Inventory) -> Iterator[list[Ring]]:
        """Take the rings away while the context lasts. Yields what `reopen` needs."""
        rings = [ring for descriptor in _descriptors(held) if (ring := self._identify(descriptor))]
        with ExitStack() as undo:
            for ring in rings:
                undo.callback(self._give_back, ring)
                with TracedProcess(ring.pid) as process:
                    process.call(Call.CLOSE, ring.fd)
                    _map_empty_memory(process, ring)
            yield rings

    def reopen(self, ring: Ring) -> None:
        if not _kernel_can_reopen():
            raise CheckpointError("the job uses io_uring in a way that needs Linux 6.10 or later")
        with TracedProcess(ring.pid) as process:
            parameters = process.put(_parameters(ring.entries, ring.queues))
            fd = process.call(Call.IO_URING_SETUP, _ENTRIES, parameters)
            (order,) = _INDEX_ARRAY.unpack(process.read(parameters, _INDEX_ARRAY.size))
            process.write(ring.queues + order, struct.pack(f"{_ENTRIES}I", *range(_ENTRIES)))
            if fd != ring.fd:
                process.call(Call.DUP3, fd, ring.fd, os.O_CLOEXEC)
                process.call(Call.CLOSE, fd)
        self._made[os.stat(Descriptor(ring.pid, ring.fd, RING).link).st_ino] = ring

    def _give_back(self, ring: Ring) -> None:
        with undoing("its io_uring"):
            self.reopen(ring)

    def _identify(self, descriptor: Descriptor) -> Ring | None:
        """Return None unless the ring has the size, the settings and the history of libuv's."""
        pid, inode = descriptor.pid, os.stat(descriptor.link).st_ino
        if made := self._made.get(inode):
            return Ring(pid, descriptor.fd, made.queues, made.entries)
        details = dict(descriptor.details())
        settings = [details.get(key) for key in ("SqMask", "SqThread", "UserFiles", "UserBufs")]
        own = {m.offset: m for m in proc.mappings(pid) if m.path == RING and m.inode == inode}
        sizes = {offset: mapping.size for offset, mapping in own.items()}
        if (
            settings != [hex(_ENTRIES - 1), "-1", "0", "0"]
            or sizes != {0: _QUEUES_BYTES, _ENTRIES_OFFSET: _ENTRIES * _ENTRY_BYTES}
            or not _kernel_can_reopen()
        ):
            return None
        ring = Ring(pid, descriptor.fd, own[0].start, own[_ENTRIES_OFFSET].start)
        return ring if _opcodes(descriptor) <= {_UNUSED, _EPOLL_CTL} else None

    def _is_in_use(self, descriptor: Descriptor) -> bool:
        details, ring = dict(descriptor.details()), self._identify(descriptor)
        if not ring or len({details[key] for key in ("SqHead", "SqTail", "CqHead", "CqTail")}) > 1:
            return True
        # A thread may be about to write to the ring, with a count that it read a moment ago.
        queues = range(ring.queues, ring.queues + _QUEUES_BYTES)
        with TracedProcess(ring.pid) as process:
            running = (t.registers for t in process.threads if t.registers.orig_rax < 0)
            return any(
                word in queues for each in running for word in memoryview(bytes(each)).cast("q")
            )


def _descriptors(held: Inventory) -> list[Descriptor]:
    return [descriptor for descriptor in held.descriptors if descriptor.target == RING]


def _opcodes(descriptor: Descriptor) -> set[int]:
    """The opcodes of the last requests, which stay in the ring until they are overwritten."""
    fd = libc.copy_descriptor(descriptor.pid, descriptor.fd)
    try:
        with mmap.mmap(fd, _ENTRIES * _ENTRY_BYTES, offset=_ENTRIES_OFFSET) as entries:
            return set(entries[::_ENTRY_BYTES])
    finally:
        os.close(fd)


def _map_empty_memory(process: TracedProcess, ring: Ring) -> None:
    protection, flags = (
        mmap.PROT_READ | mmap.PROT_WRITE,
        mmap.MAP_SHARED | mmap.MAP_ANON | MAP_FIXED,
    )
    process.call(Call.MMAP, ring.queues, _QUEUES_BYTES, protection, flags, -1, 0)
    process.call(Call.MMAP, ring.entries, _ENTRIES * _ENTRY_BYTES, protection, flags, -1, 0)


def _parameters(entries: int, queues: int) -> bytes:
    return _PARAMETERS.pack(0, 0, _ON_OWN_MEMORY, entries, queues)


@cache
def _kernel_can_reopen() -> bool:
    memory = mmap.mmap(-1, _QUEUES_BYTES + _ENTRIES * _ENTRY_BYTES)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    parameters = ctypes.create_string_buffer(_parameters(start + _QUEUES_BYTES, start))
    try:
        os.close(libc.call("syscall", Call.IO_URING_SETUP, _ENTRIES, parameters))
    except OSError:
        return False
    return ptrace.IS_SUPPORTED
