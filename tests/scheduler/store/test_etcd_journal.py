import os
import random
from contextlib import closing

import pytest

from maxrm.model.errors import NewerFormat
from maxrm.scheduler.store.etcd_journal import PART_BYTES, Compacted, EtcdJournal
from maxrm.scheduler.store.etcd_lease import EtcdLease, grant, revoke
from maxrm.scheduler.store.journal import LeadershipLost
from maxrm.wire.etcd import end_of, get, put
from tests.rig import eventually
from tests.rig.etcd import EtcdCluster

LARGE = random.Random(1).randbytes(4 * PART_BYTES + 1)


@pytest.fixture(scope="module")
def cluster(make_module_rig):
    rig = make_module_rig("a", "b", "c", "desk")
    with rig["desk"].network():
        yield EtcdCluster(rig).arrange("a", "b", "c").wait()


@pytest.fixture
def journals(cluster):
    """Those of a master with epoch 1, and of a spare."""
    pool_id = os.urandom(4).hex()
    master, spare = (EtcdJournal(cluster.client(name), pool_id) for name in "ab")
    with closing(master), closing(spare):
        assert master.campaign("a", grant(master.etcd, 600)) == 1
        master.save_snapshot(b"empty", 0, 1)
        yield master, spare


def take_over(spare):
    revoke(spare.etcd, spare.status().leader.lease)
    return spare.campaign("b", grant(spare.etcd, 600))


def test_a_spare_reads_entries_of_any_size_in_order(journals):
    master, spare = journals
    entries = list(enumerate([b"", LARGE, *(b"%d" % n for n in range(70))], 1))
    for position, entry in entries:
        master.append(entry, position, 1)
    assert list(spare.read(0)) == entries
    assert list(spare.read(70)) == entries[70:]
    assert list(spare.read(72)) == []


def test_there_is_one_master_and_each_has_a_higher_epoch(journals):
    _, spare = journals
    assert spare.campaign("b", grant(spare.etcd, 600)) is None
    assert take_over(spare) == 2
    revoke(spare.etcd, spare.status().leader.lease)
    assert spare.campaign("b", grant(spare.etcd, 600), above=40) == 41


def test_a_deposed_master_can_neither_write_nor_confirm(journals):
    master, spare = journals
    take_over(spare)
    for act in (
        lambda: master.append(b"late", 1, 1),
        lambda: master.append(LARGE, 1, 1),
        lambda: master.save_snapshot(b"late", 0, 1),
        lambda: master.confirm(1),
    ):
        with pytest.raises(LeadershipLost):
            act()
    assert (list(spare.read(0)), spare.latest_snapshot()) == ([], (0, b"empty"))


def test_without_the_fence_a_deposed_master_does_write(journals, monkeypatch):
    master, spare = journals
    take_over(spare)
    monkeypatch.setattr(master, "_fence", list)
    master.append(b"late", 1, 1)
    assert list(spare.read(0)) == [(1, b"late")]


def test_a_write_whose_answer_is_lost_is_stored_once(journals, monkeypatch):
    master, spare = journals
    post, answers = master.etcd._post, []

    def lose_the_first(*args):
        answers.append(post(*args))
        if len(answers) == 1:
            raise TimeoutError
        return answers[-1]

    monkeypatch.setattr(master.etcd, "_post", lose_the_first)
    master.append(b"once", 1, 1)
    assert list(spare.read(0)) == [(1, b"once")]
    with pytest.raises(LeadershipLost):
        master.append(b"another", 1, 1)


def test_snapshots_bound_the_keys_and_a_late_reader_starts_from_one(journals):
    master, spare = journals
    counts = []
    for position in range(1, 13):
        master.append(LARGE[: PART_BYTES + 1], position, 1)
        if position % 3 == 0:
            master.save_snapshot(LARGE + b"%d" % position, position, 1)
            (keys,) = spare.etcd.read(get(spare.prefix, end_of(spare.prefix), keys_only=True))
            counts.append(len(keys))
    assert len(set(counts)) == 1
    with pytest.raises(Compacted):
        list(spare.read(8))
    assert [position for position, _ in spare.read(9)] == [10, 11, 12]
    assert spare.latest_snapshot() == (12, LARGE + b"12")


def test_a_newer_layout_is_refused(journals):
    master, spare = journals
    master.etcd.transact([], [put(f"{master.prefix}format", b"2")])
    with pytest.raises(NewerFormat, match="upgrade maxrm"):
        spare.status()


def test_a_lease_tells_its_holder_when_it_is_revoked(journals):
    master, spare = journals
    lease, told = EtcdLease(master.etcd), []
    lease.on_lost = told.append
    revoke(spare.etcd, lease.id)
    assert "revoked" in eventually(lambda: lease.lost)
    eventually(lambda: told == [lease.lost])


def test_a_member_that_is_cut_off_cannot_confirm_its_master(cluster, journals, monkeypatch):
    master, _ = journals
    monkeypatch.setattr("maxrm.scheduler.store.etcd_journal._WRITE_TIMEOUT_S", 0)
    monkeypatch.setattr(master, "etcd", cluster.client("a", alone=True))
    eventually(lambda: master.confirm(1) is None, ignoring=[LeadershipLost])
    cluster.rig.partition("a", "desk")
    try:
        with pytest.raises(LeadershipLost, match="no quorum"):
            master.confirm(1)
    finally:
        cluster.rig.heal()
        cluster.wait()


def test_writes_go_on_when_the_nearest_member_falls_silent(cluster, journals):
    master, spare = journals
    cluster.rig.partition("a")
    try:
        master.append(b"on", 1, 1)
        assert list(spare.read(0)) == [(1, b"on")]
    finally:
        cluster.rig.heal()
        cluster.wait()
