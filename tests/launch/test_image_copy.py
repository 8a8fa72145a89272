"""Copies between two real stores, through the runner's real services."""

import socket
import threading
import time
from contextlib import suppress

import pytest

from maxrm.launch.image_copy import ImageCopy
from maxrm.migrate.images.store import ImageStore
from maxrm.runner.layout import Layout
from maxrm.runner.streams.helpers import explain
from maxrm.runner.streams.services import serve
from maxrm.wire.channels.blocking import BlockingChannel, ChannelBroken
from maxrm.wire.messages import link
from maxrm.wire.messages.launcher import CopyImage
from maxrm.wire.messages.orders import Image
from maxrm.wire.transport.loop import Loop
from tests.migrate.images.test_store import make, pages


class Host:
    """Stands in for a link: each channel is a socket pair to a thread that serves it."""

    def __init__(self, loop, folder):
        self.loop, self.folder, self.ends = loop, str(folder), {}
        self.store = ImageStore(Layout(self.folder).images)

    def open_channel(self, service, channel):
        near, far = socket.socketpair()
        number = id(channel)
        self.ends[number] = near

        def on_data():
            try:
                data = near.recv(1 << 20)
            except ConnectionError:
                data = b""
            if data:
                channel.received(data)
            else:
                self.close_channel(number)
                channel.closed("")

        self.loop.add_reader(near.fileno(), on_data)
        threading.Thread(target=self.serve, args=(far, service), daemon=True).start()
        return number

    def serve(self, end, service):
        with end:
            talk = BlockingChannel.on_socket(end)
            try:
                serve(talk, service, self.folder)
            except ChannelBroken:
                pass
            except Exception as error:
                talk.send(explain(error))

    def send(self, message: link.ChannelData):
        if end := self.ends.get(message.channel):
            with suppress(ConnectionError):
                end.sendall(message.data)

    def close_channel(self, number, deserted=False):
        if end := self.ends.pop(number, None):
            self.loop.remove_reader(end.fileno())
            end.close()


@pytest.fixture
def hosts(tmp_path):
    loop = Loop()
    found = {name: Host(loop, tmp_path / name) for name in "ab"}
    for host in found.values():
        make(host.store, "old", size=3 * 4096, memory=pages(1, 2, 3))
    make(found["a"].store, "new", size=3 * 4096, memory=pages(1, 2, 4))
    return found


def copy(hosts, cap_mib=100):
    class Links:
        def get_or_open(self, user, host):
            return hosts[host]

    loop, told = hosts["a"].loop, []
    image = Image(id="new", job="7", size_mib=1, made_at=0, ran_s=0)
    ImageCopy(loop, Links(), CopyImage("me", image, "a", "b"), cap_mib, told.append)
    deadline = time.monotonic() + 30
    while not told and time.monotonic() < deadline:
        loop.run_once(1)
    return told[0]


def overwrite(host, image, memory):
    with open(f"{host.store.path(image)}/pages-1.img", "r+b") as file:
        file.write(memory)


@pytest.mark.parametrize("where", "ab")
def test_a_damaged_earlier_image_is_not_held_against_the_one_that_is_copied(hosts, where):
    overwrite(hosts[where], "old", pages(9, 2, 4))
    assert copy(hosts).problem == ""
    hosts["b"].store.verify("new")


def test_a_copy_that_is_damaged_at_its_source_is_called_corrupt(hosts):
    overwrite(hosts["a"], "new", pages(9))
    assert copy(hosts).kind == "image_corrupt"


def test_a_target_that_is_over_its_cap_says_so(hosts):
    assert copy(hosts, cap_mib=0).kind == "over_cap"
