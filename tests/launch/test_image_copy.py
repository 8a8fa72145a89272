"""Copies between two real stores, through the runner's real services."""

import os
import random
import socket
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from maxrm.launch.image_copy import ImageCopies
from maxrm.migrate.images.store import ImageStore
from maxrm.runner.layout import Layout
from maxrm.runner.streams.helpers import serve_and_report
from maxrm.wire.messages import link
from maxrm.wire.messages.launcher import CopyImage, Reported
from maxrm.wire.messages.orders import CheckpointFailed, Image
from maxrm.wire.transport.loop import Loop
from tests.migrate.images.test_store import make, pages
from tests.rig import eventually


class Host:
    """Stands in for a link: each channel is a socket pair to a thread that serves it."""

    def __init__(self, loop, folder):
        self.loop, self.folder, self.ends = loop, str(folder), {}
        self.store = ImageStore(Layout(self.folder).images)
        self.transport, self.relayed = SimpleNamespace(address="127.0.0.1"), 0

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
            serve_and_report(end, service, self.folder)

    def send(self, message: link.ChannelData):
        self.relayed += len(message.data)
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


@pytest.fixture(params=["direct", "relayed"])
def either_way(request, hosts):
    if request.param == "relayed":
        hosts["b"].transport.address = "no..name"


class Copies(ImageCopies):
    def __init__(self, hosts, cap_mib=100):
        address = SimpleNamespace(port=20_000, schedulers={})
        deployment = SimpleNamespace(address=address, config=SimpleNamespace(image_cap_mib=cap_mib))
        links = SimpleNamespace(get_or_open=lambda user, host: hosts[host])
        self.told = []
        super().__init__(hosts["a"].loop, links, lambda: deployment, self.told.append)

    def run_until(self, probe):
        return eventually(lambda: [self.loop.run_once(0.01) for _ in range(5)] and probe())

    def finish(self, id="new"):
        self.copy(order(id))
        return self.run_until(lambda: self.told)[0]


def order(id):
    return CopyImage("me", Image(id=id, job="7", size_mib=1, made_at=0, ran_s=0), "a", "b")


def copy(hosts, cap_mib=100):
    return Copies(hosts, cap_mib).finish()


def overwrite(host, image, memory):
    with open(f"{host.store.path(image)}/pages-1.img", "r+b") as file:
        file.write(memory)


@pytest.mark.parametrize("where", "ab")
def test_a_damaged_earlier_image_is_not_held_against_the_one_that_is_copied(
    hosts, either_way, where
):
    overwrite(hosts[where], "old", pages(9, 2, 4))
    assert copy(hosts).problem == ""
    hosts["b"].store.verify("new")


def test_a_copy_that_is_damaged_at_its_source_is_called_corrupt(hosts, either_way):
    overwrite(hosts["a"], "new", pages(9))
    assert copy(hosts).kind == "image_corrupt"


def test_a_target_that_is_over_its_cap_says_so(hosts, either_way):
    assert copy(hosts, cap_mib=0).kind == "over_cap"


def arrived_early(host):
    return b"".join(path.read_bytes() for path in Path(host.folder).glob("**/.*/pages-1.img"))


@pytest.mark.parametrize("is_the_same_dump", [True, False])
def test_memory_goes_straight_to_the_target_while_it_is_dumped(hosts, is_the_same_dump):
    memory, copies = pages(1, 2) + random.Random(1).randbytes(3 << 20), Copies(hosts)
    copies.expect(order(""))
    with hosts["a"].store.draft(0, 100, job="7") as draft:
        for end in (1 << 20, len(memory)):
            with open(f"{draft}/pages-1.img", "ab") as file:
                file.write(memory[file.tell() : end])
            copies.run_until(lambda end=end: len(arrived_early(hosts["b"])) > end - (1 << 19))
    final = memory if is_the_same_dump else memory[::-1]
    make(hosts["a"].store, "dumped", size=len(final), memory=final)
    (early,) = Path(hosts["b"].folder).glob("**/.*/pages-1.img")
    with early.open("rb") as held:
        assert copies.finish("dumped").problem == ""
        stored = Path(hosts["b"].store.path("dumped"), "pages-1.img")
        assert stored.read_bytes() == final
        assert os.path.samestat(stored.stat(), os.fstat(held.fileno())) == is_the_same_dump
    assert hosts["b"].relayed < 2000


def test_what_came_ahead_of_a_dump_that_failed_is_removed(hosts):
    copies = Copies(hosts)
    copies.expect(order(""))
    with hosts["a"].store.draft(0, 100, job="7") as draft:
        Path(draft, "pages-1.img").write_bytes(bytes(1 << 20))
        copies.run_until(lambda: arrived_early(hosts["b"]))
    copies.note(Reported("me", "a", CheckpointFailed("7", 1, "no")))
    copies.run_until(lambda: not list(Path(hosts["b"].folder).glob("**/images/.*")))
    assert copies.told == []


def test_a_copy_is_relayed_if_its_address_leads_to_another_listener(hosts, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        connect = socket.create_connection
        monkeypatch.setattr(socket, "create_connection", lambda _, s: connect(other.getsockname()))
        copies = Copies(hosts)
        copies.expect(order(""))
        assert copies.finish().problem == ""
    hosts["b"].store.verify("new")
    assert not copies.may_go_direct(order("new"))
