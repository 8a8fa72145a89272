"""Messages on byte streams: pipes, Unix sockets and SSH channels."""

from typing import Any, Generic, TypeVar

from maxrm.wire.transport.codec import Malformed, decode, encode

T = TypeVar("T")

MAX_FRAME_BYTES = 64 * 1024 * 1024


def frame(message: object) -> bytes:
    body = encode(message)
    return len(body).to_bytes(4, "big") + body


class FrameReader(Generic[T]):
    """Turns bytes, cut anywhere, back into messages of one type or tagged union."""

    def __init__(self, kind: type[T] | Any, most_bytes: int = MAX_FRAME_BYTES) -> None:
        self._kind = kind
        self._most_bytes = most_bytes
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[T]:
        """The messages that `data` completes. Raises Malformed, after which the stream is lost."""
        buffer, start = self._buffer, 0
        buffer += data
        messages: list[T] = []
        while len(buffer) - start >= 4:
            size = int.from_bytes(buffer[start : start + 4], "big")
            if size > self._most_bytes:
                raise Malformed(f"a message of {size} bytes is over the limit")
            if len(buffer) - start - 4 < size:
                break
            with memoryview(buffer) as view, view[start + 4 : start + 4 + size] as body:
                messages.append(decode(body, self._kind))
            start += 4 + size
        del buffer[:start]
        return messages
