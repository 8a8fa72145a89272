from msgspec.structs import replace

from maxrm.scheduler.store.lease_renewal import LeaseRenewal
from maxrm.wire.messages.launcher import Connect, LinkDown, Reported
from maxrm.wire.messages.orders import AttemptChanged, Roster
from tests.scheduler.core.world import World


def test_only_the_journals_attempts_are_renewed_and_no_longer_than_the_next_leader_waits():
    world = World({"a": {}, "b": {}}, lease_s=60)
    job = world.submit(host="a")
    renewal = LeaseRenewal(world.replay())
    world.core.config = replace(world.config, lease_s=3600)  # the journal could not record this
    roster = Roster(5.0, live=(AttemptChanged(job, 1), AttemptChanged(job, 2)))

    (sent,) = renewal.handle(world.core, Reported("alice", "a", roster), 0.0)
    assert (sent.order.attempts, sent.order.lease_s) == (((job, 1, False),), 60)
    for user, host in (("alice", "b"), ("bob", "a")):
        assert renewal.handle(world.core, Reported(user, host, roster), 0.0) == []


def test_a_link_that_breaks_is_opened_again_after_a_pause():
    world = World({"a": {}})
    world.submit()
    renewal = LeaseRenewal(world.replay())
    assert renewal.connections_due(10.0) == [Connect("alice", "a")]
    renewal.handle(world.core, LinkDown("alice", "a", "it broke"), 10.0)
    assert [renewal.connections_due(at) for at in (10.1, 11, 12)] == [
        [],
        [Connect("alice", "a")],
        [],
    ]
