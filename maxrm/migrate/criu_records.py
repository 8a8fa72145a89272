"""Edits the files that CRIU writes, where CRIU has no option for what a move without root needs.

Such a file is a magic number followed by protobuf messages, each after its length. The field
numbers are those of CRIU's images/*.proto.
"""

import ipaddress
import os
import shutil
import socket
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import IO

_MAGIC_BYTES, _LENGTH_BYTES = 8, 4
_VARINT, _COUNTED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}

FILES = "files.img"
_FILE_ID, _REGULAR_FILE, _INET_SOCKET, _UNIX_SOCKET = 2, 3, 4, 16  # of file_entry
_OWN_ADDRESS = 11  # of inet_sk_entry
_NAME, _SIZE, _IS_EXTERNAL = 6, 8, 9  # of reg_file_entry
_INODE, _TYPE, _SOCKET_FLAGS, _PEER, _SHUTDOWN = 2, 3, 6, 8, 12  # of unix_sk_entry
_IS_OUTSIDE, _BOTH_WAYS = 1, 3
_REMAPPED_ID, _REMAP_TYPE, _GHOST = 1, 3, 1  # of remap_file_path_entry
_THREAD, _CREDENTIALS, _GROUPS, _PARENT_DEATH_SIGNAL = 5, 10, 14, 8  # from core_entry inwards
_TASK, _TASK_SIGNAL_MASK, _THREAD_SIGNAL_MASK, _ALL_SIGNALS = 3, 5, 6, 2**64 - 1
_SIGNAL_STACK, _STACK_SIZE = 7, 2  # of thread_core_entry, and of thread_sas_entry
_TERMINAL_GROUP, _GHOST_OWNER, _GHOST_GROUP = 15, 1, 2


class Message:
    """A protobuf message whose fields can be read and changed by their numbers."""

    def __init__(self, data: bytes) -> None:
        self._fields: list[tuple[int, int, bytes]] = []  # number, wire type, value
        at = 0
        while at < len(data):
            key, at = _read_varint(data, at)
            number, kind = divmod(key, 8)
            if kind == _COUNTED:
                length, at = _read_varint(data, at)
            else:
                length = _read_varint(data, at)[1] - at if kind == _VARINT else _FIXED_BYTES[kind]
            self._fields.append((number, kind, data[at : at + length]))
            at += length

    def __bytes__(self) -> bytes:
        return b"".join(
            _varint(number * 8 + kind) + (_varint(len(value)) if kind == _COUNTED else b"") + value
            for number, kind, value in self._fields
        )

    def get(self, number: int) -> bytes:
        return next((value for found, _, value in self._fields if found == number), b"")

    def integers(self, number: int) -> list[int]:
        return [_read_varint(value, 0)[0] for found, _, value in self._fields if found == number]

    def integer(self, number: int) -> int:
        return next(iter(self.integers(number)), 0)

    def remove(self, number: int) -> None:
        self._fields = [field for field in self._fields if field[0] != number]

    def set(self, number: int, *values: int | bytes) -> None:
        self.remove(number)
        self._fields += (
            (number, _VARINT, _varint(value))
            if isinstance(value, int)
            else (number, _COUNTED, value)
            for value in values
        )

    @contextmanager
    def nested(self, number: int) -> Iterator["Message"]:
        """The message in a field, which takes on its changes. It is empty if there is none."""
        inner = Message(before := self.get(number))
        yield inner
        if before:
            self.set(number, bytes(inner))


def make_portable(folder: str, adopted: Collection[int], cut_sockets: Collection[int]) -> None:
    """Take out of a fresh dump what only root could restore, or what holds on this host alone.

    That is the user's supplementary groups, the group of terminals and the owner of deleted files.
    `adopted` processes lose the parent that restores them, which must not signal them. The Unix
    sockets with the inodes `cut_sockets` are made to look as if their peer had closed.
    """
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        if name.startswith("core-"):
            with _editing(path) as (core,), core.nested(_THREAD) as thread:
                if _thread_of(name) in adopted:
                    thread.remove(_PARENT_DEATH_SIGNAL)
                with thread.nested(_CREDENTIALS) as credentials:
                    credentials.remove(_GROUPS)
        elif name.startswith("tty-info."):
            with _editing(path) as terminals:
                for terminal in terminals:
                    terminal.remove(_TERMINAL_GROUP)
        elif name.startswith("ghost-file-") and os.geteuid():
            _take_ownership(path)
    if cut_sockets:
        with _editing(os.path.join(folder, FILES)) as entries:
            _close_peers(entries, cut_sockets)


def block_signals(folder: str) -> dict[int, int]:
    """Make every thread in a fresh dump block all signals. Returns their true masks, by thread.

    Otherwise a restored process could begin to handle a signal before it has stopped.
    """
    masks = {}
    for name in (name for name in os.listdir(folder) if name.startswith("core-")):
        with _editing(os.path.join(folder, name)) as (core,):
            for part, field in ((_THREAD, _THREAD_SIGNAL_MASK), (_TASK, _TASK_SIGNAL_MASK)):
                with core.nested(part) as state:
                    if state.get(field):
                        masks[_thread_of(name)] = state.integer(field)
                        state.set(field, _ALL_SIGNALS)
    return masks


def signal_stack_sizes(folder: str) -> list[int]:
    """The size of each alternate signal stack in a dump."""
    cores = (os.path.join(folder, name) for name in os.listdir(folder) if name.startswith("core-"))
    threads = (Message(_read(core)[1][0].get(_THREAD)) for core in cores)
    sizes = (Message(thread.get(_SIGNAL_STACK)).integer(_STACK_SIZE) for thread in threads)
    return [size for size in sizes if size]


def name_external_files(folder: str, paths: dict[str, str]) -> None:
    """Turn the files that CRIU was told to skip into ordinary ones. `paths` is by CRIU's name."""
    with _editing(os.path.join(folder, FILES)) as entries:
        for entry in entries:
            with entry.nested(_REGULAR_FILE) as file:
                if path := paths.get(os.fsdecode(file.get(_NAME))):
                    file.set(_NAME, os.fsencode(path))
                    file.remove(_IS_EXTERNAL)


def adapt_files(
    image: str,
    result: str,
    new_path: Callable[[str, bool], str],
    resized: Collection[str],
    is_local: Callable[[str], bool],
) -> bool:
    """Write the image's list of files to `result`, changed for this host. False if none need be.

    `new_path(path, is_deleted)` says where a file is now, and `resized` files may have any size.
    A socket whose own address is not local here is bound to all addresses instead.
    """
    remaps = os.path.join(image, "remap-fpath.img")
    deleted = {
        remap.integer(_REMAPPED_ID)
        for remap in (_read(remaps)[1] if os.path.exists(remaps) else ())
        if remap.integer(_REMAP_TYPE) == _GHOST
    }
    magic, entries = _read(os.path.join(image, FILES))
    is_changed = False
    for entry in entries:
        if path := os.fsdecode(Message(entry.get(_REGULAR_FILE)).get(_NAME)):
            moved = new_path(path, entry.integer(_FILE_ID) in deleted)
            if moved != path or path in resized:
                is_changed = True
                with entry.nested(_REGULAR_FILE) as file:
                    file.set(_NAME, os.fsencode(moved))
                    if path in resized:
                        file.remove(_SIZE)
        with entry.nested(_INET_SOCKET) as end:
            words = end.integers(_OWN_ADDRESS)
            address = struct.pack(f"{len(words)}I", *words)
            if words and not is_local(str(ipaddress.ip_address(address))):
                is_changed = True
                end.set(_OWN_ADDRESS, *[0] * len(words))
    if is_changed:
        _write(result, magic, entries)
    return is_changed


def _thread_of(core_file: str) -> int:
    return int(core_file.removeprefix("core-").removesuffix(".img"))


def _close_peers(entries: list[Message], inodes: Collection[int]) -> None:
    peers = set()
    for entry in entries:
        with entry.nested(_UNIX_SOCKET) as end:
            if end.integer(_INODE) in inodes and end.integer(_TYPE) != socket.SOCK_DGRAM:
                peers.add(end.integer(_PEER))
                end.set(_PEER, 0)
                end.set(_SHUTDOWN, _BOTH_WAYS)
    for entry in list(entries):
        end = Message(entry.get(_UNIX_SOCKET))
        if end.integer(_SOCKET_FLAGS) & _IS_OUTSIDE and end.integer(_INODE) in peers:
            entries.remove(entry)


def _take_ownership(path: str) -> None:
    """The file holds one message, and then the deleted file's content."""
    with open(path, "rb") as old:
        magic, ghost = old.read(_MAGIC_BYTES), next(_messages(old))
        own = {_GHOST_OWNER: os.geteuid(), _GHOST_GROUP: os.getegid()}
        if any(ghost.integer(field) != id for field, id in own.items()):
            for field, id in own.items():
                ghost.set(field, id)
            os.unlink(path)
            _write(path, magic, [ghost])
            with open(path, "ab") as new:
                shutil.copyfileobj(old, new)


@contextmanager
def _editing(path: str) -> Iterator[list[Message]]:
    magic, messages = _read(path)
    yield messages
    _write(path, magic, messages)


def _read(path: str) -> tuple[bytes, list[Message]]:
    with open(path, "rb") as file:
        return file.read(_MAGIC_BYTES), list(_messages(file))


def _messages(file: IO[bytes]) -> Iterator[Message]:
    while length := file.read(_LENGTH_BYTES):
        yield Message(file.read(int.from_bytes(length, "little")))


def _write(path: str, magic: bytes, messages: list[Message]) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(magic)
        for data in map(bytes, messages):
            file.write(len(data).to_bytes(_LENGTH_BYTES, "little") + data)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        if data[at] < 0x80:
            return value, at + 1
        at, shift = at + 1, shift + 7


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
