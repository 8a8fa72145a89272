import pytest

from maxrm.model.cron import CronSpec
from maxrm.model.errors import InvalidInput, NotAllowed, NotFound, Refused
from maxrm.model.pools.config import UserLimits
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core import events
from maxrm.scheduler.core.cron import entries as cron
from maxrm.scheduler.core.cron.table import CronTable
from maxrm.scheduler.store.formats import decode_snapshot, encode_snapshot
from maxrm.wire.rpc.calendar import AddCronEntries, EditCronEntry, RemoveCronEntries
from maxrm.wire.transport.codec import decode
from tests.model.options.test_cron_syntax import AUTUMN, BERLIN, SPRING, unix
from tests.scheduler.core.world import MONDAY, World

HOUR = 3600


@pytest.fixture
def world():
    world = World()
    yield world
    table = world.core.state.part(CronTable)
    assert world.replay().part(CronTable) == table
    assert decode_snapshot(encode_snapshot(world.core.state)).part(CronTable) == table


def spec(expression="@hourly", job=None, **settings):
    job = JobSpec(**{"command": ("work",), "folder": "/", "environment": {"A": "b"}} | (job or {}))
    return CronSpec(expression=expression, job=job, **settings)


def add(world, *arguments, user="alice", **settings):
    return decode(world.ask(AddCronEntries((spec(*arguments, **settings),)), user), list[str])[0]


def entries(world):
    return world.core.state.part(CronTable).entries


def runs(world, id="c1"):
    return [((run.due_at - MONDAY) / HOUR, run.outcome) for run in entries(world)[id].runs]


def outage(world, seconds):
    world.now += seconds
    world.take_over()
    world.handle(events.Ticked())
    world.flow()
    world.wait(1)


def test_a_run_is_a_job_of_the_entrys_user_and_its_end_is_kept(world):
    add(world)
    world.wait(HOUR - 1, HOUR)
    assert not world.starts
    world.wait(1)
    launch = world.processes("1")[0].launch
    assert world.holder("1")[0].user == "alice" and "2026-12-28T01:00:00+00:00" in repr(launch)
    world.finish("1", 3)
    world.wait(HOUR, HOUR)
    world.finish("2")
    world.wait(HOUR, HOUR)
    assert runs(world) == [(1, "failed"), (2, "completed"), (3, "unfinished")]


@pytest.mark.parametrize("committed", [True, False])
def test_a_run_fires_once_whether_or_not_the_lost_leader_committed_it(world, committed):
    add(world, overlap="allow", missed="skip")
    world.tick(HOUR)
    if not committed:
        world.journal.pop()
    for _ in range(3):
        outage(world, 10)
    assert runs(world) == [(1, "unfinished")] and len(world.starts) == 1


def test_a_clock_that_is_set_back_repeats_no_run(world):
    add(world, overlap="allow")
    world.wait(HOUR, HOUR)
    world.wall_offset -= 600
    world.wait(1200, 60)
    assert runs(world) == [(1, "unfinished")]


def test_a_clock_that_was_years_ahead_does_not_silence_an_entry(world):
    add(world, "* * * * *", overlap="allow", missed="skip")
    for step_s in (1e8, -1e8):
        world.wall_offset += step_s
        world.wait(1)
    world.wait(60)
    assert runs(world)[-1] == (1 / 60, "unfinished")


@pytest.mark.parametrize(
    "expression, day, count",
    [("1 2 * * *", SPRING, 1), ("30 2 * * *", AUTUMN, 1), ("*/15 * * * *", AUTUMN, 100)],
)
def test_the_change_days_of_berlin_hold_across_take_overs(world, expression, day, count):
    world.wall_offset = unix(day) - 1 - world.now
    add(world, expression, zone=BERLIN, overlap="allow", job={"time_limit_s": 1})
    while world.wall + 300 < unix(f"{day}T23:59"):
        if unix(f"{day}T01:50") < world.wall < unix(f"{day}T03:20"):
            world.take_over()
        world.wait(1)
        world.wait(299, 299)
        for job in world.executing():
            world.finish(job)
    assert len(world.starts) == count


@pytest.mark.parametrize(
    "missed, expected",
    [
        ("skip", [(1, "missed")]),
        ("once", [(1, "missed"), (3, "unfinished")]),
        ("all", [(1, "unfinished"), (2, "unfinished"), (3, "unfinished")]),
    ],
)
def test_runs_missed_in_an_outage_are_made_up_for_as_the_entry_says(world, missed, expected):
    add(world, missed=missed)
    outage(world, 3.5 * HOUR)
    assert runs(world) == expected
    assert len(world.executing()) == (missed != "skip")
    assert entries(world)["c1"].next_at == MONDAY + 4 * HOUR


def test_making_up_for_a_long_outage_is_bounded(world):
    add(world, "* * * * *", missed="all")
    outage(world, 365 * 24 * HOUR)
    assert len(world.core.state.submissions) == cron.MOST_UNFINISHED_RUNS
    world.wait(60)
    assert runs(world)[-1][1] == "skipped"


@pytest.mark.parametrize(
    "overlap, outcomes, executing",
    [
        ("skip", ["unfinished", "skipped"], ["1"]),
        ("queue", ["unfinished", "unfinished"], ["1"]),
        ("replace", ["cancelled", "unfinished"], ["2"]),
        ("allow", ["unfinished", "unfinished"], ["1", "2"]),
    ],
)
def test_overlapping_runs_go_as_the_entry_says(world, overlap, outcomes, executing):
    add(world, "* * * * *", overlap=overlap)
    world.wait(125)
    assert [outcome for _, outcome in runs(world)] == outcomes
    assert sorted(world.executing()) == executing
    if overlap == "queue":
        world.finish("1", 1)
        assert world.executing() == ["2"]


def test_a_run_that_ended_while_no_scheduler_led_does_not_block_the_next(world):
    add(world, "* * * * *")
    world.wait(60)
    runner, key = world.holder("1")
    world.close(runner)
    runner.end(key, "completed", exit_code=0)
    outage(world, 70)
    assert [outcome for _, outcome in runs(world)] == ["completed", "unfinished"]


def test_a_run_that_the_pool_refuses_is_in_the_history_with_the_reason():
    world = World(limits=(UserLimits(max_jobs=1),))
    add(world)
    world.submit()
    world.wait(HOUR, 100)
    [run] = entries(world)["c1"].runs
    assert run.outcome == "refused" and "may have 1 unfinished" in run.detail


@pytest.mark.parametrize(
    "wrong, error",
    [
        (spec("* *"), InvalidInput),
        (spec(zone="Mars"), InvalidInput),
        (spec(job={"after": ("1",)}), InvalidInput),
        (spec(job={"cpus": 99}), Refused),
    ],
)
def test_entries_are_added_all_or_none(world, wrong, error):
    with pytest.raises(error):
        world.ask(AddCronEntries((spec(), wrong)))
    assert not entries(world)


def test_a_user_has_only_so_many_entries(world):
    world.ask(AddCronEntries((spec(),) * cron.MOST_ENTRIES))
    with pytest.raises(Refused, match="remove some"):
        add(world)
    assert add(world, user="bob")


def test_only_its_user_or_an_admin_removes_an_entry_and_its_job_goes_on(world):
    add(world)
    add(world, user="bob")
    world.wait(HOUR, HOUR)
    with pytest.raises(NotAllowed, match="belongs to alice"):
        world.ask(RemoveCronEntries(("c2", "c1")), "bob")
    world.ask(RemoveCronEntries(("work",)), "bob")
    with pytest.raises(NotFound):
        world.ask(RemoveCronEntries(("work",)), "bob")
    world.ask(RemoveCronEntries(("c1", "1")), "admin")
    world.finish("1")
    assert not entries(world) and world.executing() == ["2"]
    assert add(world) == "c3"


def test_an_edited_entry_keeps_its_history_and_follows_its_new_times(world):
    add(world)
    world.wait(HOUR, HOUR)
    with pytest.raises(NotAllowed):
        world.ask(EditCronEntry("c1", "@daily"), "bob")
    with pytest.raises(InvalidInput):
        world.ask(EditCronEntry("c1", ""))
    world.ask(EditCronEntry("c1", "30 2 * * *", BERLIN, overlap="allow"))
    world.wait(2 * HOUR, 1800)
    assert runs(world) == [(1, "unfinished"), (1.5, "unfinished")]


def test_a_user_who_leaves_loses_their_entries(world):
    add(world)
    add(world, user="bob")
    world.handle(events.MembershipChanged("alice", None))
    assert list(entries(world)) == ["c2"]
