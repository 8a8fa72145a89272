import pytest

from maxrm.model.cpus import BASELINES
from maxrm.model.errors import Refused
from maxrm.scheduler.core.queue.explanations import queue_reason
from maxrm.wire.rpc.requests import MoveJob
from tests.scheduler.core.world import World

V2, V3, _ = ({"cpu_flags": tuple(sorted(flags))} for flags in BASELINES.values())


def lab(first="new", **settings):
    """A job starts on the `first` host, which is faster."""
    hosts = {"new": V3, "old": V2}
    return World(hosts | {first: hosts[first] | {"speed": 2.0}}, **settings)


def move(world, job):
    world.ask(MoveJob(job, migrate=True))
    world.flow()
    return world.host_of(job)


def reason(world, job):
    waiting = world.job(job)
    return queue_reason(world.core, world.core.state.submissions[waiting.number], waiting)


def test_a_job_moves_to_a_newer_cpu_but_not_back():
    world = lab("old")
    job = world.submit()
    assert move(world, job) == "new"
    with pytest.raises(Refused, match=r"CPU of old lacks abm, avx, .*--cpu-baseline x86-64-v2"):
        move(world, job)


@pytest.mark.parametrize(
    ("of_pool", "of_job", "coretype"),
    [
        ("native", "x86-64-v2", "Nehalem"),
        ("x86-64-v2", None, "Nehalem"),
        ("x86-64-v2", "native", None),
    ],
)
def test_the_jobs_baseline_or_else_the_pools_lets_it_move_to_an_older_cpu(
    of_pool, of_job, coretype
):
    world = lab(cpu_baseline=of_pool)
    job = world.submit(cpu_baseline=of_job)
    assert world.processes(job)[0].launch.defaults.get("OPENBLAS_CORETYPE") == coretype
    if coretype:
        assert [move(world, job), move(world, job)] == ["old", "new"]
    else:
        with pytest.raises(Refused, match="lacks"):
            move(world, job)


def test_nothing_is_hidden_on_a_host_below_the_baseline_or_from_a_job_that_cannot_move():
    world = lab("old", cpu_baseline="x86-64-v3")
    for job in (world.submit(), world.submit(host="new", movable=False)):
        assert "OPENBLAS_CORETYPE" not in world.processes(job)[0].launch.defaults


def test_after_an_illegal_instruction_a_job_waits_with_its_image_for_a_fit_host():
    world = lab(cpu_baseline="x86-64-v2")
    job = world.submit()
    world.wait(10)
    assert move(world, job) == "old"
    world.owner("new", True)
    world.finish(job, exit_code=None, outcome="evicted", kind="host_unfit")
    world.take_over()
    world.wait(30)
    assert world.job(job).phase == "queued"
    assert "the CPU of old lacks" in reason(world, job)
    world.owner("new", False)
    world.wait(5)
    assert world.starts[-1] == (job, "new", True)
    with pytest.raises(Refused, match="lacks"):
        move(world, job)
