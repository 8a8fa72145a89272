import pytest

from maxrm.launch.wake_on_lan import magic_packet
from maxrm.wire.messages.launcher import WakeHost
from maxrm.wire.rpc.admin import DrainHosts
from tests.scheduler.core.world import World


class Dormitory(World):
    """Host a is up; b, the faster c, and d, which has no known MAC address, sleep."""

    def __init__(self, **settings):
        self.woken = []
        known = {"mac": "02:00:00:00:00:01"}
        super().__init__({"a": {}, "b": known, "c": known | {"speed": 2.0}, "d": {}}, **settings)
        for host in "bcd":
            self.sample(host, owner="asleep")

    def handle(self, event):
        super().handle(event)
        self.woken += [each.host for each in self.core.instructions if isinstance(each, WakeHost)]


@pytest.mark.parametrize(
    ("jobs", "woken"), [(2, []), (4, ["c"]), (5, ["c", "b"]), (50, ["c", "b"])]
)
def test_as_many_hosts_are_woken_as_the_waiting_jobs_fill(jobs, woken):
    world = Dormitory(wake_on_lan=True)
    world.submit(tasks=tuple(range(jobs)))
    world.wait(50)
    assert world.woken == woken


def test_nothing_is_woken_unless_the_pool_file_says_so():
    world = Dormitory()
    world.submit(host="b")
    world.wait(600)
    assert world.woken == []


def test_no_host_is_woken_for_jobs_that_could_not_start_there():
    world = Dormitory(wake_on_lan=True)
    world.ask(DrainHosts(("c",)), "admin")
    world.submit(host="c")
    world.submit(host="a", tasks=(1, 2, 3))
    world.submit(hold=True)
    world.wait(600)
    assert world.woken == []


def test_a_host_that_sleeps_on_is_passed_over_and_tried_again_later():
    world = Dormitory(wake_on_lan=True)
    world.submit(exclude=("a",))
    world.wait(290)
    assert world.woken == ["c", "b"]
    world.wait(30)
    assert world.woken == ["c", "b", "c"]


@pytest.mark.parametrize("mac", ["02:00:0a:0B:00:01", "02-00-0a-0b-00-01", "0200.0a0b.0001"])
def test_the_packet_is_six_ones_and_the_address_sixteen_times(mac):
    assert magic_packet(mac) == bytes.fromhex("ff" * 6 + "02000a0b0001" * 16)
