"""A real etcd with a small quota, which the tests fill."""

import os
from contextlib import closing

import pytest
from msgspec.structs import replace

from maxrm.scheduler.spare.etcd_maintenance import EtcdMaintenance
from maxrm.scheduler.store.etcd_journal import EtcdJournal
from maxrm.scheduler.store.etcd_lease import grant, revoke
from maxrm.scheduler.store.journal import LeadershipLost
from maxrm.wire.etcd import NoSpace, delete, end_of, put
from tests.rig import eventually
from tests.rig.etcd import EtcdCluster

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def cluster(make_module_rig):
    rig = make_module_rig("a", "b", "c", "desk")
    with rig["desk"].network():
        yield EtcdCluster(rig).arrange("a", "b", "c", etcd_quota_mib=16).wait()


@pytest.fixture
def journal(cluster):
    with closing(EtcdJournal(cluster.client("a"), os.urandom(4).hex())) as journal:
        assert journal.campaign("a", grant(journal.etcd, 600)) == 1
        journal.save_snapshot(b"empty", 0, 1)
        yield journal


def sizes(cluster):
    found = []
    for name in "abc":
        with closing(cluster.client(name, alone=True)) as member:
            found.append(int(member.call("maintenance/status", {})["dbSize"]))
    return found


def empty(journal):
    log = f"{journal.prefix}log/"
    journal.etcd.call("kv/deleterange", delete(log, end_of(log))["request_delete_range"])


def test_the_files_of_all_members_shrink_once_they_are_mostly_free(cluster, journal):
    while min(sizes(cluster)) < 6 * MIB:
        journal.etcd.transact([], [put("waste", bytes(MIB // 4))])
    revision = journal.etcd.call("maintenance/status", {})["header"]["revision"]
    journal.etcd.call("kv/compaction", {"revision": revision, "physical": True}, 30, 30)

    def shrunk():
        journal.etcd.transact([], [put("waste", b"")])  # freed pages count only after a write
        EtcdMaintenance(journal, lambda: cluster.deployment("a")).step()
        return max(sizes(cluster)) < 2 * MIB

    eventually(shrunk)


def test_a_full_etcd_is_read_and_reported_and_takes_writes_again_once_there_is_room(
    cluster, journal
):
    own, stored, alarms = cluster.deployment("a"), 0, ()
    while not alarms:  # until it is full of what is needed, and not of free pages
        with pytest.raises(NoSpace):
            while True:
                journal.append(bytes(300_000), stored + 1, 1)
                stored += 1
        assert journal.status().position == stored
        journal.confirm(1)
        upkeep = EtcdMaintenance(journal, lambda: own)
        upkeep.step()
        alarms = upkeep.alarms
    assert "NOSPACE" in alarms[0] and "<state etcd=" in alarms[0]
    assert [position for position, _ in journal.read(0)] == list(range(1, stored + 1))

    empty(journal)
    foreign = replace(own, etcd=replace(own.etcd, members={}))
    watcher = EtcdMaintenance(journal, lambda: foreign)
    watcher.step()
    assert "etcdctl" in watcher.alarms[0] and min(sizes(cluster)) > 14 * MIB

    revoke(journal.etcd, journal.status().leader.lease)
    with pytest.raises(LeadershipLost):
        journal.confirm(1)
    spare = EtcdMaintenance(journal, lambda: cluster.deployment("b"))
    spare.step()
    assert spare.alarms == () and max(sizes(cluster)) < 2 * MIB
    assert journal.campaign("b", grant(journal.etcd, 600)) == 2
