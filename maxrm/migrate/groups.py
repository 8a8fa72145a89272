"""Takes supplementary groups out of an image, so that a job gets those of its next host.

Groups often differ between hosts, and without root CRIU fails on any difference. It leaves them
alone if the image lists none, but has no option for that, so each thread's record is edited here.
"""

import os
from collections.abc import Sequence

_MAGIC_BYTES, _LENGTH_BYTES = 8, 4
# Protobuf field numbers: core_entry.thread_core, thread_core_entry.creds, creds_entry.groups.
_GROUPS = (5, 10, 14)
_VARINT, _COUNTED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def forget_groups(folder: str) -> None:
    for name in os.listdir(folder):
        if name.startswith("core-"):
            with open(os.path.join(folder, name), "r+b") as file:
                file.seek(_MAGIC_BYTES + _LENGTH_BYTES)
                entry = _without(file.read(), _GROUPS)
                file.seek(_MAGIC_BYTES)
                file.write(len(entry).to_bytes(_LENGTH_BYTES, "little") + entry)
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
