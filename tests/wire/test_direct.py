"""The direct connection, with a wire between its ends that the test can read and change."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest
from msgspec.structs import replace

from maxrm.wire.channels.blocking import ChannelBroken
from maxrm.wire.channels.direct import DirectChannel
from maxrm.wire.messages.streams import GoesDirect

TEXT = b"the job's private memory " * 40_000


def transfer(chunks, *, change=lambda data: data, pause_s=0.0, stranger=b""):
    """What the receiver gets, and the bytes that were on the wire."""
    seen = bytearray()

    def carry():
        with wire.accept()[0] as source, suppress(OSError):
            while data := source.recv(1 << 18):
                seen.extend(data)
                onward.sendall(change(data))
                time.sleep(pause_s)

    def send():
        with closing(sender):
            sender.connect(replace(offer, address="127.0.0.1", port=wire.getsockname()[1]))
            sender.send_stream(chunks)

    with ThreadPoolExecutor() as threads, ExitStack() as held:
        sender, receiver = (DirectChannel(held.enter_context(end)) for end in socket.socketpair())
        offer = held.enter_context(closing(receiver)).listen(range(20_200, 20_300))
        if stranger:
            held.enter_context(socket.create_connection(("127.0.0.1", offer.port))).send(stranger)
        wire = held.enter_context(socket.create_server(("127.0.0.1", 0)))
        onward = held.enter_context(socket.create_connection(("127.0.0.1", offer.port)))
        threads.submit(carry), threads.submit(send)
        receiver.accept(receiver.receive(GoesDirect))
        assert receiver.is_direct
        return b"".join(receiver.receive_stream()), bytes(seen)


def test_the_bytes_arrive_and_cannot_be_read_on_the_way():
    received, seen = transfer([TEXT, b"", b"end"])
    assert received == TEXT + b"end"
    assert seen and b"private" not in seen


def test_a_changed_byte_breaks_the_transfer_off():
    def flip(data):
        return data[:-1] + bytes([data[-1] ^ (len(data) > 1000)])

    with pytest.raises(ChannelBroken):
        transfer([TEXT], change=flip)


@pytest.mark.parametrize("words", [b"GET / HTTP/1.0\r\n\r\n", b"\0\0\0\x10" + bytes(16), b"\0"])
def test_a_connection_without_the_key_is_passed_over(words):
    assert transfer([TEXT], stranger=words)[0] == TEXT


@pytest.mark.parametrize("shrinks", [True, False])
def test_a_slow_network_carries_compressed_bytes_if_they_shrink(shrinks):
    chunks = [TEXT if shrinks else random.Random(n).randbytes(1 << 20) for n in range(30)]
    received, seen = transfer(chunks, pause_s=0.01)
    assert received == b"".join(chunks)
    assert (len(seen) < len(received)) == shrinks
