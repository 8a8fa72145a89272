"""Which guests give up which CPUs. tests/vms measures what the owner gains by that."""

import os
from types import SimpleNamespace

import pytest

from maxrm.monitor_slave.guests import GuestTable
from maxrm.monitor_slave.owner.presence import ABSENT, OwnerFinding
from maxrm.system.accounts import account_name
from maxrm.wire.messages.owner import RegisterGuest


class Link(SimpleNamespace):
    __hash__ = object.__hash__

    def send(self, verdict):
        self.cpus = verdict.cpus


@pytest.fixture
def throttles(monkeypatch):
    """The verdicts' `cpus` for guests on a host of eight CPUs, the oldest guest first."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))

    def throttles(other_cpus, *guests, finding=ABSENT, owner=None):
        table, links = GuestTable(history=None), [Link(pid=2, uid=os.getuid()) for _ in guests]
        for link, fields in zip(links, guests, strict=True):
            table.add(link, RegisterGuest("1", **{"can_throttle": True} | fields), 0.0)
        table.throttle(finding, owner, other_cpus)
        table.send_verdicts(finding, owner, None, 0.0)
        return [link.cpus for link in links]

    return throttles


def test_no_guest_is_throttled_while_the_other_work_finds_free_cpus(throttles):
    assert throttles(2, {"cpus": 4}, {"cpus": 2}) == [None, None]
    assert throttles(0, {"cpus": 8}, {"cpus": 8}) == [None, None]


def test_the_newest_guests_give_up_whole_cpus(throttles):
    assert throttles(3, {"cpus": 1}, {"cpus": 6}, {"cpus": 1}) == [None, 4, 0]
    assert throttles(1, {"cpus": 1, "all_cpus": True}) == [7]


def test_an_interactive_guest_gives_last_and_keeps_enough_to_answer(throttles):
    guests = {"cpus": 4}, {"cpus": 4, "interactive": True}
    assert throttles(4, *guests) == [0, None]
    assert throttles(8, *guests) == [0, 0.01]


def test_frozen_guests_leave_their_cpus_to_the_owner_and_an_interactive_guest(throttles):
    present = OwnerFinding("present", "owner")
    assert throttles(2, {"cpus": 6}, {"interactive": True}, finding=present) == [None, None]


def test_the_owners_own_job_and_one_without_a_cgroup_are_passed_over(throttles):
    assert throttles(1, {"cpus": 8}, owner=account_name()) == [None]
    assert throttles(1, {"cpus": 4}, {"cpus": 4, "can_throttle": False}) == [3, None]
