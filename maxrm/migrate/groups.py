"""Takes out of an image the groups that CRIU would need root to restore.

A user's supplementary groups often differ between hosts, and a terminal belongs to the group tty.
CRIU leaves both as it finds them if the image names none, but has no option for that, so its
records are edited here. A file of them is a magic number, then protobuf messages with lengths.
"""

import os
from collections.abc import Sequence

_MAGIC_BYTES, _LENGTH_BYTES = 8, 4
_UNWANTED = {  # by the start of a file's name, field numbers from the outermost message inwards
    "core-": (5, 10, 14),  # thread_core, creds, groups
    "tty-info.": (15,),  # gid
}
_VARINT, _COUNTED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def forget_groups(folder: str) -> None:
    for name in os.listdir(folder):
        for start, path in _UNWANTED.items():
            if name.startswith(start):
                _edit(os.path.join(folder, name), path)


def _edit(file_name: str, path: Sequence[int]) -> None:
    with open(file_name, "r+b") as file:
        edited = file.read(_MAGIC_BYTES)
        while length := file.read(_LENGTH_BYTES):
            entry = _without(file.read(int.from_bytes(length, "little")), path)
            edited += len(entry).to_bytes(_LENGTH_BYTES, "little") + entry
        file.seek(0)
        file.write(edited)
        file.truncate()


def _without(message: bytes, path: Sequence[int]) -> bytes:
    """The message less the field at the end of a path through nested messages."""
    kept, start = bytearray(), 0
    while start < len(message):
        key, after_key = _read_varint(message, start)
        number, kind = divmod(key, 8)
        if kind == _COUNTED:
            length, body = _read_varint(message, after_key)
            end = body + length
        elif kind == _VARINT:
            body, end = after_key, _read_varint(message, after_key)[1]
        else:
            body, end = after_key, after_key + _FIXED_BYTES[kind]
        if number != path[0]:
            kept += message[start:end]
        elif len(path) > 1:
            inner = _without(message[body:end], path[1:])
            kept += message[start:after_key] + _varint(len(inner)) + inner
        start = end
    return bytes(kept)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        if data[at] < 0x80:
            return value, at + 1
        at, shift = at + 1, shift + 7


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
