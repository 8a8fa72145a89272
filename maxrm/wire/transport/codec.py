"""Encodes messages as MessagePack. Text that is not UTF-8, as from `os.fsdecode`, survives."""

from functools import cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec.msgpack import Decoder, Encoder, Ext

from maxrm.model.errors import InvalidInput

T = TypeVar("T")

_ESCAPED = b"\xc1"  # the one byte that MessagePack never uses
_encoder = Encoder()


class Malformed(InvalidInput):
    """Bytes that are not the message that was expected."""


def encode(value: object) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value, builtin_types=(bytes,))
        return _ESCAPED + _encoder.encode(_escape(plain))


def decode(data: bytes | memoryview, kind: type[T] | Any) -> T:
    """`kind` is a type or a union of tagged Structs. Unknown fields are ignored."""
    value: T
    try:
        if data[:1] == _ESCAPED:
            plain = msgspec.msgpack.decode(data[1:], ext_hook=_unescape)
            value = msgspec.convert(plain, kind, builtin_types=(bytes,))
        else:
            value = _decoder(cast(Any, kind)).decode(data)
    except (msgspec.MsgspecError, UnicodeError, RecursionError, TypeError) as error:
        raise Malformed(f"malformed message: {error}") from None
    return value


@cache
def _decoder(kind: Any) -> Decoder[Any]:
    return Decoder(kind)


def _escape(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else Ext(1, value.encode("utf-8", "surrogatepass"))
    if isinstance(value, dict):
        return _escape_keys(value)
    if isinstance(value, list | tuple):
        return [_escape(item) for item in value]
    return value


def _escape_keys(value: dict[Any, Any]) -> Any:
    if all(not isinstance(key, str) or key.isascii() for key in value):
        return {key: _escape(item) for key, item in value.items()}
    return Ext(2, _encoder.encode(_escape(list(value.items()))))


def _unescape(code: int, data: memoryview) -> Any:
    if code == 1:
        return str(data, "utf-8", "surrogatepass")
    return dict(msgspec.msgpack.decode(data, ext_hook=_unescape))
