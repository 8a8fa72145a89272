"""Jobs on several hosts, counted resources, and the dependencies that Slurm files bring."""

import pytest

from maxrm.model.errors import NotFound, Refused
from maxrm.scheduler.core.queue.explanations import queue_reason
from tests.scheduler.core.world import World


@pytest.fixture
def world():
    return World({name: {} for name in "abc"}, lease_s=60, resources={"matlab": 3})


def hosts_of(world, id):
    return world.job(id).attempts[-1].hosts


def finish(world, id, code=0):
    runner = world.runner("alice", hosts_of(world, id)[0])
    runner.end((id, world.job(id).last_attempt), "failed" if code else "completed", exit_code=code)
    world.flow()


def owner(world, host, present):
    world.owner(host, present)
    world.flow()


def reason(world, id):
    core = world.scheduler.core
    return queue_reason(core, core.state.submissions[int(id)], world.job(id))


def test_all_hosts_are_granted_together_and_the_command_starts_last(world):
    blocker = world.submit(cpus=2)
    job = world.submit(nodes=3, cpus=2)
    assert world.processes(job) == []
    assert "needs 3 at once, with 2 ready" in reason(world, job)
    finish(world, blocker)
    assert [host for id, host, _ in world.starts if id == job][2:] == [hosts_of(world, job)[0]]
    finish(world, job)
    assert (world.job(job).phase, world.processes()) == ("completed", [])
    with pytest.raises(Refused, match="needs 4 hosts"):
        world.submit(nodes=4)


def test_small_jobs_pass_a_wide_one_only_if_they_end_in_time(world):
    world.submit(cpus=2, time_limit_s=1000)
    wide = world.submit(nodes=3, cpus=2, priority=1)
    long, short = (world.submit(time_limit_s=limit_s) for limit_s in (5000, 500))
    assert [world.job(id).phase for id in (wide, long, short)] == ["queued", "queued", "running"]


def test_one_owner_freezes_all_and_after_the_grace_time_it_starts_on_others(world):
    job = world.submit(nodes=2)
    first, second = hosts_of(world, job)
    owner(world, second, True)
    assert (world.executing(job), world.job(job).phase) == ([], "suspended")
    owner(world, second, False)
    assert (len(world.executing(job)), world.job(job).phase) == (2, "running")
    owner(world, second, True)
    world.wait(130)
    assert world.outcomes(job) == ["evicted", None]
    assert set(hosts_of(world, job)) == set("abc") - {second}
    assert first in hosts_of(world, job) and len(world.processes()) == 2


def test_one_that_may_not_restart_waits_frozen(world):
    job = world.submit(nodes=2, restart=False)
    owner(world, hosts_of(world, job)[0], True)
    world.wait(500)
    assert (world.outcomes(job), world.executing(job)) == ([None], [])


def test_a_lost_member_ends_the_attempt_whatever_the_command_made_of_that(world):
    job = world.submit(nodes=2)
    lost = hosts_of(world, job)[1]
    world.power_cut(lost)
    finish(world, job, code=1)
    world.wait(90)
    assert world.outcomes(job) == ["lost", None]
    assert lost not in hosts_of(world, job)


def test_a_member_that_cannot_start_is_avoided_and_a_cancel_reaches_all(world):
    world.broken.add("b")
    job = world.submit(nodes=2)
    assert set(hosts_of(world, job)) == {"a", "c"}
    world.change("cancel", job)
    assert (world.job(job).phase, world.processes()) == ("cancelled", [])


def test_a_resource_is_never_overdrawn_and_a_large_share_is_not_starved(world):
    holder = world.submit(uses={"matlab": 2}, nodes=2, time_limit_s=1000)
    large = world.submit(uses={"matlab": 3}, priority=1)
    long, short = (
        world.submit(uses={"matlab": 1}, time_limit_s=s, estimate_s=s) for s in (5000, 500)
    )
    assert [world.job(id).phase for id in (large, long, short)] == ["queued", "queued", "running"]
    assert reason(world, large) == "it needs 3 of matlab, and 3 of the pool's 3 are in use"
    finish(world, short)
    owner(world, hosts_of(world, holder)[0], True)
    assert world.job(large).phase == "queued"
    world.change("cancel", holder)
    assert [world.job(id).phase for id in (large, long)] == ["running", "queued"]
    with pytest.raises(NotFound, match="no counted resource 'comsol'"):
        world.submit(uses={"comsol": 1})


def test_a_task_waits_for_the_task_of_the_same_number(world):
    first = world.submit(tasks=(1, 2, 3))
    second = world.submit(tasks=(1, 2, 3), after_each=(first,))
    finish(world, f"{first}.1")
    finish(world, f"{first}.2", code=1)
    phases = [world.job(f"{second}.{task}").phase for task in (1, 2, 3)]
    assert phases == ["running", "cancelled", "held"]


def test_a_job_can_wait_for_a_start_or_for_either_of_two(world):
    held, other = world.submit(hold=True), world.submit()
    after_start = world.submit(after_start=(held,))
    either = world.submit(after=(held, other), after_either=True)
    finish(world, other, code=1)
    assert world.processes() == []
    world.change("release", held)
    assert [world.job(id).phase for id in (after_start, either)] == ["running", "queued"]
    finish(world, held)
    assert world.job(either).phase == "running"


def test_a_requeued_job_starts_afresh_under_its_id(world):
    job = world.submit()
    world.change("requeue", job)
    assert (world.outcomes(job), world.job(job).phase) == (["cancelled", None], "running")
