import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maxrm.client.interactive.x11 import with_cookie
from maxrm.wire.messages.terminal import WINDOW_BYTES, Data, Segment, TerminalSession
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader


class Side:
    def __init__(self):
        self.session, self.sent, self.received = TerminalSession(), [], []

    def plug(self):
        self.wire, self.reader = bytearray(), FrameReader(Segment)
        self.session.resume(self.wire.extend)

    def receive(self, other, count):
        data, other.wire[:count] = bytes(other.wire[:count]), b""
        messages = map(self.session.receive, self.reader.feed(data))
        self.received += [message for message in messages if message]


STEPS = st.tuples(
    st.sampled_from(["send", "send", "receive", "break"]), st.booleans(), st.integers(1, 90)
)


@given(st.lists(STEPS, min_size=20, max_size=80))
def test_every_message_arrives_once_and_in_order_wherever_channels_break(steps):
    sides = Side(), Side()
    for kind, which, size in [("break", 0, 0), *steps]:
        side, other = sides[which], sides[1 - which]
        if kind == "send":
            side.sent.append(Data(len(side.sent), bytes(size)))
            side.session.send(side.sent[-1])
        elif kind == "receive":
            side.receive(other, size)
        else:
            side.plug()
            other.plug()
    for side, other in (sides, reversed(sides)):
        side.receive(other, len(other.wire))
        assert side.received == other.sent


def test_what_was_received_is_not_kept_even_if_nothing_is_sent_back():
    sender, receiver = Side(), Side()
    sender.plug()
    receiver.plug()
    for _ in range(40):
        sender.session.send(Data(1, bytes(WINDOW_BYTES // 4)))
        receiver.receive(sender, len(sender.wire))
        sender.receive(receiver, len(receiver.wire))
    sender.plug()
    assert len(sender.wire) < 2 * WINDOW_BYTES


def test_a_stranger_cannot_join_in_the_middle():
    with pytest.raises(Malformed):
        TerminalSession().receive(Segment(100, 0, b""))


@pytest.mark.parametrize("order", ["l<", "B>"])
def test_the_cookie_replaces_whatever_an_x_client_offers(order):
    def opening(scheme, cookie):
        header = struct.pack(
            f"{order[1]}cxHHHHxx", order[0].encode(), 11, 0, len(scheme), len(cookie)
        )
        return header + scheme + bytes(-len(scheme) % 4) + cookie + bytes(-len(cookie) % 4)

    offered = opening(b"OTHER", b"abc")
    assert all(with_cookie(offered[:cut], b"k" * 16) is None for cut in range(len(offered)))
    real = opening(b"MIT-MAGIC-COOKIE-1", b"k" * 16)
    assert with_cookie(offered + b"more", b"k" * 16) == real + b"more"
