"""A channel whose bulk bytes go straight from one host to the other, and not through the launcher.

The receiver listens for one connection, and makes a key that serves only that one. The key and all
messages travel over the links, which SSH protects. On the connection, each record is a length and
then the data, sealed by AES-GCM. Its nonce is its number, so a record that is changed, dropped or
repeated is refused.
"""

import os
import select
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from isal import isal_zlib

from maxrm.wire.channels.blocking import BlockingChannel, ChannelBroken, socket_functions
from maxrm.wire.messages.streams import DirectOffer, GoesDirect, Got, Progressed

_CONNECT_S, _ACCEPT_S = 1.0, 3.0
_SILENCE_S = 30.0  # the launcher then relays the copy
_PROGRESS_S = 10.0
_MOST_BYTES = 4 << 20
_TAG_BYTES = 16
_COMPRESSED = 1 << 31  # in a record's length
_LEAST_COMPRESSED_BYTES = 16 * 1024
_WORTH_COMPRESSING = 0.85
_SKIPPED_AFTER_A_MISS = 16
_COMPRESSING_PER_WAIT = 5
_SHORTEST_WAIT_S = 0.002  # a network that takes a chunk sooner is faster than compression


def listener_at(port: int) -> socket.socket:
    """A socket that listens on all of this host's addresses."""
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    return socket.create_server(("", port), family=family, dualstack_ipv6=both)


class _Records:
    """One direction of a connection. Its methods raise OSError."""

    def __init__(self, connection: socket.socket, key: bytes) -> None:
        self.connection = connection
        self._cipher = AESGCM(key)
        self._nonces = (number.to_bytes(12, "big") for number in count())
        self._buffer = memoryview(bytearray(_MOST_BYTES))

    def send(self, data: bytes, *, is_compressed: bool = False) -> None:
        head = (len(data) + _TAG_BYTES | _COMPRESSED * is_compressed).to_bytes(4, "big")
        self.connection.sendall(head, socket.MSG_MORE)
        self.connection.sendall(self._cipher.encrypt(next(self._nonces), data, head))

    def receive(self) -> bytes:
        head = bytes(self._read(4))
        is_compressed, size = divmod(int.from_bytes(head, "big"), _COMPRESSED)
        try:
            data = self._cipher.decrypt(next(self._nonces), self._read(size), head)
        except InvalidTag:
            raise ConnectionError from None
        return isal_zlib.decompress(data) if is_compressed else data

    def _read(self, size: int) -> memoryview:
        done = 0
        while done < size:
            if size > _MOST_BYTES or not (n := self.connection.recv_into(self._buffer[done:size])):
                raise ConnectionError
            done += n
        return self._buffer[:size]


class DirectChannel(BlockingChannel):
    """Its streams go from `connect`'s end to `listen`'s. Until those agree, they are relayed."""

    def __init__(self, end: socket.socket) -> None:
        """`end` leads through the runner to the launcher."""
        super().__init__(*socket_functions(end))
        self._end, self._key = end, os.urandom(32)
        self._listener: socket.socket | None = None
        self._records: _Records | None = None

    def has_message(self, within_s: float) -> bool:
        """Whether `receive` would return at once. Raises ChannelBroken."""
        if not self._received and select.select([self._end], [], [], within_s)[0]:
            self._received.extend(self._reader.feed(self._receive()))
        return bool(self._received)

    @property
    def is_direct(self) -> bool:
        return self._records is not None

    def listen(self, ports: Iterable[int]) -> DirectOffer | None:
        """None if no port is free. Otherwise `accept` must follow the sender's GoesDirect."""
        for port in ports:
            with suppress(OSError, OverflowError):
                self._listener = listener_at(port)
                return DirectOffer(port, self._key)
        return None

    def accept(self, told: GoesDirect) -> None:
        """Stop listening, after taking the sender's connection if it has made one."""
        deadline = time.monotonic() + _ACCEPT_S * told.is_direct
        while self._listener and not self._records and (left_s := deadline - time.monotonic()) > 0:
            with suppress(OSError):  # a stranger's connection is closed as it is dropped
                self._listener.settimeout(left_s)
                records = _Records(self._listener.accept()[0], self._key)
                records.connection.settimeout(_CONNECT_S)
                records.receive()
                records.connection.settimeout(_SILENCE_S)
                self._records = records
        self.stop_listening()
        self.send(GoesDirect(self.is_direct))

    def stop_listening(self) -> None:
        if self._listener:
            self._listener.close()

    def connect(self, offer: DirectOffer) -> None:
        records = None
        with suppress(OSError, UnicodeError):
            connection = socket.create_connection((offer.address, offer.port), _CONNECT_S)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.settimeout(_SILENCE_S)
            (records := _Records(connection, offer.key)).send(b"")
        self.send(GoesDirect(records is not None))
        self._records = records if self.receive(GoesDirect).is_direct else None

    def close(self) -> None:
        self.stop_listening()
        if self._records:
            self._records.connection.close()

    def send_stream(self, chunks: Iterable[bytes]) -> None:
        """Time that is spent waiting for the network is used to compress later chunks."""
        if not self._records:
            super().send_stream(chunks)
            return
        budget_s, to_skip = 0.0, 0
        for chunk in filter(None, chunks):
            packed = None
            is_large = len(chunk) >= _LEAST_COMPRESSED_BYTES
            if is_large and (to_skip := to_skip - 1) < 0 and budget_s > 0:
                began_at, packed = time.monotonic(), isal_zlib.compress(chunk, 1)
                budget_s -= time.monotonic() - began_at
                if len(packed) > len(chunk) * _WORTH_COMPRESSING:
                    packed, to_skip = None, _SKIPPED_AFTER_A_MISS
            idle_since = time.monotonic() - time.thread_time()
            self._send_record(packed or chunk, is_compressed=bool(packed))
            waited_s = time.monotonic() - time.thread_time() - idle_since
            budget_s += waited_s * _COMPRESSING_PER_WAIT * (waited_s > _SHORTEST_WAIT_S)
        self._send_record(b"")

    def receive_stream(self) -> Iterator[bytes]:
        if not self._records:
            yield from super().receive_stream()
            return
        report_at = time.monotonic() + _PROGRESS_S
        while data := self._receive_record():
            if time.monotonic() > report_at:
                report_at = time.monotonic() + _PROGRESS_S
                self.send(Progressed())
            yield data

    def _send_record(self, data: bytes, *, is_compressed: bool = False) -> None:
        assert self._records
        self.has_message(0)  # which raises if the launcher has given the copy up
        try:
            self._records.send(data, is_compressed=is_compressed)
        except OSError:
            raise ChannelBroken("the transfer broke off") from None

    def _receive_record(self) -> bytes:
        assert self._records
        try:
            return self._records.receive()
        except OSError:
            if self.has_message(_CONNECT_S):
                self.receive(Got)  # which raises what the sender has failed with
            raise ChannelBroken("the transfer broke off") from None
