from collections import Counter

import pytest

from maxrm.model.errors import NotAllowed, NotFound, Refused
from maxrm.model.pools.config import GroupConfig, QueueConfig, UserLimits
from maxrm.model.spec import Interactive
from maxrm.scheduler.core.accounting.fair_share import PastUse
from maxrm.scheduler.core.queue.explanations import explain_waiting
from maxrm.wire.rpc.requests import EditJob
from tests.scheduler.core.world import World

QUEUES = (
    QueueConfig(name="main", max_time_s=7200),
    QueueConfig(name="urgent", urgent=True, users=("ops",)),
    QueueConfig(name="spare", best_effort=True),
    QueueConfig(name="small", hosts=("old",), max_user_cpus=1, priority=5),
)
GROUPS = (GroupConfig(name="ops", users=("bob",)),)


def many(count):
    return {"tasks": tuple(range(count))}


def users_running(world):
    submissions = world.core.state.submissions
    return Counter(submissions[int(id.split(".")[0])].user for id in world.executing())


def why(world, id):
    job = world.job(id)
    return explain_waiting(world.core, world.core.state.submissions[job.number], job, id)


def test_tasks_that_run_keep_their_cpus_through_an_edit_and_a_take_over():
    world = World({"a": {"cpus": 2}})
    array = world.submit(**many(3))
    world.ask(EditJob(array, {"cpus": 2}))
    world.take_over()
    world.wait(100)
    assert world.core.hosts.by_name["a"].cpus_in_use == 2
    world.finish(f"{array}.0")
    assert world.core.state.part(PastUse).of("alice", world.wall) == pytest.approx(100)
    world.finish(f"{array}.1")
    assert [process.launch.cpus for process in world.processes()] == [2]


def turn_over(world, rounds):
    """Let every job run for ten minutes and end; count whose they were."""
    total = Counter()
    for _ in range(rounds):
        world.wait(600, step_s=150)
        total += users_running(world)
        for id in world.executing():
            world.finish(id)
    return total


@pytest.mark.parametrize("slots", [1, 4])
def test_one_users_100000_jobs_cost_another_only_the_next_free_slot(slots):
    world = World({"a": {"cpus": slots}})
    earlier = world.submit("bob", cpus=slots)
    world.wait(3000, step_s=150)
    world.finish(earlier)
    world.submit("alice", **many(100_000))
    world.wait(3000, step_s=150)
    single = world.submit("bob")
    world.finish(world.executing()[0])
    assert single in world.executing()


def test_the_pool_is_shared_in_proportion_to_users_shares():
    world = World({"a": {"cpus": 8}}, limits=(UserLimits(user="alice", share=3),))
    world.queue("alice", **many(500))
    world.submit("bob", **many(500))
    total = turn_over(world, 20)
    assert 2.3 < total["alice"] / total["bob"] < 3.5


def test_an_account_with_many_users_gets_less_for_each():
    groups = (GroupConfig(name="x", users=("u1", "u2", "u3")), GroupConfig(name="y", users=("v",)))
    world = World({"a": {"cpus": 16}}, groups=groups)
    for user in ("u1", "u2", "u3", "v"):
        world.queue(user, **many(500))
    world.flow()
    total = turn_over(world, 10)
    assert total["v"] > 1.3 * total["u1"]


def test_past_use_decays():
    world = World({"a": {"cpus": 1}}, half_life_s=600)
    heavy = world.submit("alice")
    world.wait(3000, step_s=150)
    world.finish(heavy)
    world.submit("bob")
    waiting = world.submit("alice")
    at_first = why(world, waiting).priority["fair_share"]
    world.wait(6000, step_s=150)
    assert at_first < 0.3 < 0.95 < why(world, waiting).priority["fair_share"]


def test_priority_orders_a_users_own_jobs_but_not_anothers():
    world = World({"a": {"cpus": 1}})
    blocker = world.submit("alice")
    world.wait(600, step_s=150)
    plain, pressing = world.submit("alice"), world.submit("alice", priority=1000)
    other = world.submit("bob", priority=-1000)
    for job in blocker, other, pressing:
        world.finish(job)
    assert [start[0] for start in world.starts] == [blocker, other, pressing, plain]


def test_a_near_deadline_goes_first():
    world = World({"a": {"cpus": 1}})
    blocker, _ = world.submit(), world.submit()
    due = world.submit(deadline=world.wall + 2000)
    world.finish(blocker)
    assert world.executing() == [due]


def test_a_wide_job_is_not_starved_by_narrow_ones():
    world = World({"a": {"cpus": 4}})
    world.submit("alice", time_limit_s=600, estimate_s=600, **many(1000))
    wide = world.submit("bob", cpus=4)
    for _ in range(4):
        world.wait(100)
        world.finish(world.executing()[0])
    assert world.executing() == [wide]


def test_a_hard_limit_leaves_hosts_idle_and_a_soft_one_does_not():
    limits = (
        UserLimits(user="alice", hard_cpus=2, max_jobs=60),
        UserLimits(user="bob", soft_cpus=1),
    )
    world = World({"a": {"cpus": 8}}, limits=limits)
    array = world.submit("alice", **many(50))
    assert why(world, f"{array}.9").summary == "alice is at the limit of 2 CPUs"
    soft = world.submit("bob", **many(50))
    assert users_running(world) == {"alice": 2, "bob": 6}
    world.submit("carol", **many(50))
    for task in range(6):
        world.finish(f"{soft}.{task}")
    assert users_running(world) == {"alice": 2, "bob": 1, "carol": 5}
    with pytest.raises(Refused, match="may have 60 unfinished jobs"):
        world.submit("alice", **many(11))


def test_a_queue_has_its_own_hosts_limits_and_users():
    world = World({"new": {"speed": 2.0}, "a": {"tags": ("old",)}}, queues=QUEUES, groups=GROUPS)
    array = world.submit(queue="small", **many(3))
    assert (world.executing(), world.host_of(f"{array}.0")) == ([f"{array}.0"], "a")
    assert world.processes(world.submit())[0].launch.time_limit_s == 7200
    with pytest.raises(Refused, match="allows 2h"):
        world.submit(time_limit_s=9000)
    with pytest.raises(NotAllowed, match="may not use queue urgent"):
        world.submit(queue="urgent")
    with pytest.raises(NotAllowed, match="may not charge account ops"):
        world.submit(account="ops")
    with pytest.raises(NotFound, match="it has main, urgent"):
        world.submit(queue="long")


@pytest.mark.parametrize("pressing", [{"queue": "urgent"}, {"interactive": Interactive()}])
def test_a_pressing_job_suspends_a_batch_job_which_then_resumes_before_the_queue(pressing):
    world = World({"a": {"cpus": 1}}, queues=QUEUES, groups=GROUPS)
    batch, _ = world.submit(), world.submit()
    job = world.submit("bob", **pressing)
    assert (world.executing(), world.job(batch).reason) == ([job], f"preempted by job {job}")
    world.take_over()
    world.flow()
    world.finish(job)
    assert (world.executing(), world.outcomes(batch)) == ([batch], [None])


def test_a_job_is_not_suspended_for_the_command_that_it_runs_itself():
    world = World({"a": {"cpus": 1}})
    batch = world.submit()
    inner = world.submit(interactive=Interactive(inside=batch))
    assert world.executing() == [batch, inner]


def test_for_memory_the_victim_is_checkpointed_and_preempts_nobody_in_turn():
    world = World(queues=QUEUES, groups=GROUPS)
    batch = world.submit(memory_mib=3000)
    spare = world.submit(memory_mib=3000, queue="spare")
    urgent = world.submit("bob", memory_mib=3000, queue="urgent", host=world.host_of(batch))
    assert sorted(world.executing()) == [spare, urgent]
    assert world.outcomes(batch) == ["checkpointed"]
    world.finish(urgent)
    assert world.starts[-1] == (batch, "a", True)


def test_a_best_effort_job_gives_way_to_any_other():
    world = World({"a": {"cpus": 1}}, queues=QUEUES)
    spare, job = world.submit(queue="spare"), world.submit()
    assert (world.executing(), world.job(spare).phase) == ([job], "suspended")
