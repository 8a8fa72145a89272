import pytest
from msgspec.structs import replace

from maxrm.model.errors import InvalidInput, NotAllowed, NotFound, Refused
from maxrm.model.pools.config import GroupConfig, HostConfig, QueueConfig, UserLimits
from maxrm.model.reservations import HostNeeds, Reservation, ReservationSpec
from maxrm.model.units import format_moment
from maxrm.scheduler.core import events
from maxrm.scheduler.core.reservations.book import ReservationBook
from maxrm.scheduler.store.formats import decode_snapshot, encode_snapshot
from maxrm.wire.rpc.calendar import AddReservation, RemoveReservations
from maxrm.wire.transport.codec import decode
from tests.scheduler.core.world import MONDAY, Runner, World

HOUR, DAY = 3600, 86_400
A = ("a",)


@pytest.fixture
def world():
    world = World({"a": {"speed": 1.2, "tags": ("big",)}, "b": {}})
    yield world
    book = world.core.state.part(ReservationBook)
    assert world.replay().part(ReservationBook) == book
    assert decode_snapshot(encode_snapshot(world.core.state)).part(ReservationBook) == book


def reserve(world, start_h=0, hours=1, user="alice", **fields):
    spec = ReservationSpec(start_at=MONDAY + start_h * HOUR, duration_s=hours * HOUR, **fields)
    made = decode(world.ask(AddReservation(spec), user), Reservation)
    world.flow()
    return made


def maintain(world, start_h=0, hours=1, **fields):
    return reserve(world, start_h, hours, "admin", maintenance=True, **fields)


def names(world):
    return list(world.core.state.part(ReservationBook).booked)


def next_slot(hours):
    return f"next free slot begins at {format_moment(MONDAY + hours * HOUR)[:19]}"


def test_a_reserved_host_serves_only_its_holders_and_opens_again_afterwards(world):
    name = reserve(world, hours=0.1, hosts=A, users=("carol",), reason="demo").name
    assert "by alice" in world.core.hosts.by_name["a"].reserved
    stranger = world.submit("bob", host="a")
    own, invited = (world.submit(user, reservation=name) for user in ("alice", "carol"))
    assert (world.host_of(own), world.host_of(invited), world.executing(stranger)) == ("a", "a", [])
    world.finish(invited)
    world.take_over()
    world.wait(355)
    assert not world.executing(stranger)
    world.wait(10)
    assert world.executing(stranger) and world.executing(own)
    assert not names(world) and not world.core.hosts.by_name["a"].reserved


def test_a_group_can_be_invited():
    world = World(groups=(GroupConfig(name="chem", users=("bob",)),))
    assert world.executing(world.submit("bob", reservation=reserve(world, users=("chem",)).name))


def test_a_job_waits_for_its_reservation_and_joins_the_queue_if_that_goes(world):
    first, second = reserve(world, 0.1, hosts=("b",)), reserve(world, 5, hosts=A)
    early, late = (world.submit(reservation=each.name) for each in (first, second))
    world.wait(355)
    assert not world.executing()
    world.wait(5)
    assert (world.executing(), world.host_of(early)) == ([early], "b")
    world.ask(RemoveReservations((second.name,)))
    world.flow()
    assert world.executing(late)


def test_a_job_that_could_not_run_in_the_reservation_that_it_names_is_refused(world):
    own, closed = reserve(world, hosts=("b",)).name, maintain(world, 3).name
    for user, fields, error in [
        ("alice", {"reservation": "none"}, NotFound),
        ("bob", {"reservation": own}, NotAllowed),
        ("admin", {"reservation": closed}, Refused),
        ("alice", {"reservation": own, "overflow": True}, InvalidInput),
        ("alice", {"reservation": own, "tags": ("big",)}, Refused),
        ("alice", {"reservation": own, "start_at": MONDAY + 2 * HOUR}, Refused),
    ]:
        with pytest.raises(error, match="reservation"):
            world.submit(user, **fields)


def test_any_hosts_that_match_are_found_the_idle_ones_first(world):
    assert world.host_of(world.submit("bob")) == "a"
    assert reserve(world, count=1).hosts == ("b",)
    assert reserve(world, count=1, user="bob").hosts == A
    assert reserve(world, 2, count=1, needs=HostNeeds(tags=("big",))).hosts == A
    with pytest.raises(Refused, match="has 1 matching host, and the reservation needs 2"):
        reserve(world, 5, count=2, needs=HostNeeds(tags=("big",)))
    with pytest.raises(NotFound, match="no host 'c'"):
        reserve(world, 5, hosts=("c",))


def test_a_conflict_is_refused_with_the_first_slot_that_is_long_enough(world):
    reserve(world, 1, 1, hosts=A)
    reserve(world, 2.5, 1, hosts=A)
    reserve(world, 1, 2, hosts=("b",))
    with pytest.raises(Refused, match=f"a is reserved by alice .*{next_slot(3.5)}"):
        reserve(world, 0.5, 1, "bob", hosts=A)
    with pytest.raises(Refused, match=f"only 0 of the 1 .*{next_slot(3)}"):
        reserve(world, 1, 1, "bob", count=1)
    with pytest.raises(Refused, match=next_slot(3.5)):
        maintain(world, 1)
    assert reserve(world, 2, 0.5, "bob", hosts=A) and reserve(world, 3.5, 1, "bob", count=2)


def test_every_window_of_recurring_maintenance_counts_as_a_conflict(world):
    reserve(world, 50, 2, hosts=A)
    with pytest.raises(Refused, match=next_slot(75)):
        maintain(world, repeat="0 3 * * *")
    maintain(world, repeat="0 5 * * *")
    with pytest.raises(Refused, match=f"for maintenance .*{next_slot(24 * 300 + 6)}"):
        reserve(world, 24 * 300 + 4, 2, hosts=A)
    with pytest.raises(Refused, match="no free slot of 1d"):
        reserve(world, 100, 24, hosts=A)


def test_the_limits_on_count_and_hours_hold_for_each_user():
    world = World(limits=(UserLimits(max_reservations=2, max_reserved_hours=10),))
    reserve(world, 1, 4, count=2)
    with pytest.raises(Refused, match=r"10 host hours.* takes 3, and 8 are reserved"):
        reserve(world, 10, 3, hosts=A)
    reserve(world, 10, 2, hosts=A)
    with pytest.raises(Refused, match="may have 2 reservations"):
        reserve(world, 20, 0.1, hosts=A)
    assert reserve(world, 20, 5, "bob", count=2) and maintain(world, 30, 100)


def test_a_user_cannot_reserve_hosts_that_no_queue_of_theirs_reaches():
    queues = (QueueConfig(name="all", hosts=("b",)), QueueConfig(name="staff", users=("bob",)))
    world = World(queues=queues)
    with pytest.raises(Refused, match="a belongs to no queue that alice may use"):
        reserve(world, hosts=A)
    assert (reserve(world, count=1).hosts, reserve(world, user="bob", hosts=A).hosts) == (("b",), A)


@pytest.mark.parametrize(
    "fields",
    [
        {"start_h": -1, "hours": 5},
        {"hours": float("nan")},
        {"count": 0},
        {"name": "two words"},
        {"repeat": "@daily"},
        {"maintenance": True, "shared": True},
        {"maintenance": True, "repeat": "@hourly"},
        {"maintenance": True, "repeat": "often"},
    ],
)
def test_a_reservation_that_makes_no_sense_is_refused(world, fields):
    with pytest.raises(InvalidInput):
        reserve(world, user="admin", **fields)


def test_only_admins_plan_maintenance_and_only_they_remove_anothers_reservation(world):
    with pytest.raises(NotAllowed):
        reserve(world, maintenance=True)
    made = reserve(world).name, maintain(world, 2).name
    for name in made:
        with pytest.raises(NotAllowed):
            world.ask(RemoveReservations((name,)), "bob")
    world.ask(RemoveReservations(made), "admin")
    assert world.executing(world.submit("bob"))


def test_a_user_who_leaves_loses_their_reservations(world):
    reserve(world)
    waiting = world.submit("bob")
    world.handle(events.MembershipChanged("alice", None))
    world.flow()
    assert not names(world) and world.executing(waiting)


def test_others_jobs_are_moved_or_evicted_before_a_reservation_begins(world):
    moving, restarting = world.submit("bob"), world.submit("bob", movable=False, host="a")
    assert world.host_of(moving) == "a"
    reserve(world, 0.1, hosts=A)
    world.wait(300, 1)
    assert world.host_of(moving) == "a" and world.executing(restarting)
    world.wait(59, 1)
    assert (world.starts[-1], len(world.starts)) == ((moving, "b", True), 3)
    assert world.outcomes(restarting) == ["evicted"] and world.executing() == [moving]


def test_a_job_that_would_be_lost_is_a_conflict_for_a_user_but_not_for_maintenance(world):
    job = world.submit("bob", host="a", movable=False, restart=False, time_limit_s=2 * HOUR)
    with pytest.raises(Refused, match=f"a runs job {job} of bob.*{next_slot(2)}"):
        reserve(world, 1, hosts=A)
    assert reserve(world, 1, count=1).hosts == ("b",)
    maintain(world, hosts=A)
    world.wait(1)
    assert not world.executing()


def test_a_shared_reservation_lends_its_hosts_until_its_own_jobs_want_them(world):
    name = reserve(world, hosts=A, shared=True).name
    guests = [world.submit("bob", host="a") for _ in range(3)]
    world.wait(5, 1)
    assert sorted(world.executing()) == guests[:2]
    own = world.submit(reservation=name)
    world.wait(5, 1)
    assert own in world.executing() and len(world.executing()) == 2
    assert sum("checkpointed" in world.outcomes(guest) for guest in guests) == 1
    world.finish(own)
    world.wait(2, 1)
    assert len(set(guests) & set(world.executing())) == 2


def test_shared_reservations_may_overlap_only_each_other(world):
    users = ("alice", "bob")
    made = {user: reserve(world, user=user, hosts=A, shared=True).name for user in users}
    with pytest.raises(Refused):
        reserve(world, user="carol", hosts=A)
    jobs = [world.submit(user, reservation=made[user]) for user in (*users, *users)]
    world.wait(5, 1)
    world.finish(jobs[0])
    assert len(world.executing()) == 2 and len(world.starts) == 3


@pytest.mark.parametrize(
    "fields, starts",
    [
        ({"time_limit_s": 500}, True),
        ({"time_limit_s": 700}, False),
        ({"estimate_s": 100}, True),
        ({"estimate_s": 100, "restart": False}, False),
        ({}, False),
        ({"movable": True}, True),
        ({"checkpoint_signal": 10}, True),
    ],
)
def test_before_maintenance_only_jobs_start_that_fit_or_can_move(world, fields, starts):
    maintain(world, 600 / HOUR)
    assert bool(world.executing(world.submit(**{"movable": False} | fields))) == starts


def test_recurring_maintenance_empties_the_hosts_each_time_and_no_work_is_lost(world):
    maintain(world, hours=60 / HOUR, repeat="5,10 * * * *")
    job = world.submit()
    for _ in range(600):
        world.wait(1)
        assert not (world.executing() and (world.wall - MONDAY) // 60 in (5, 10))
    world.wait(65)
    assert world.outcomes(job) == ["checkpointed", "checkpointed", None]
    assert [restored for _, _, restored in world.starts] == [False, True, True]


def test_hosts_hear_at_once_of_new_and_removed_maintenance(world, monkeypatch):
    heard, obey = [], Runner.obey

    def listen(runner, order):
        heard.extend([order.closed] if hasattr(order, "closed") else [])
        obey(runner, order)

    monkeypatch.setattr(Runner, "obey", listen)
    world.submit()
    name = maintain(world, repeat="0 3 * * *", zone="Europe/Berlin").name
    start = MONDAY + 2 * HOUR
    assert heard[-1][:2] == ((start, start + HOUR), (start + DAY, start + DAY + HOUR))
    world.ask(RemoveReservations((name,)), "admin")
    world.flow()
    assert heard[-1] == ()


def test_maintenance_of_the_whole_pool_takes_in_a_host_that_is_added_later(world):
    maintain(world)
    config = replace(world.config, hosts=(HostConfig(name="new"), *world.config.hosts))
    world.handle(events.Configured(config, world.core.policies))
    assert all("maintenance" in host.reserved and host.closed for host in world.core.hosts.rows)
    assert not world.executing(world.submit())
