import pytest

from maxrm.model.pools.config import ClusterConfig
from maxrm.scheduler.core.execution import clusters
from maxrm.scheduler.core.queue.explanations import queue_reason
from tests.scheduler.core.world import Runner, World

HPC = ClusterConfig(name="hpc", kind="slurm", login="login", overflow_after_s=60)


@pytest.fixture
def world():
    """Its one host is full."""
    made = World({"a": {"tags": ("big",)}}, clusters=(HPC,), lease_s=60)
    made.submit(cpus=2)
    return made


def reason(world, id):
    job = world.job(id)
    return queue_reason(world.core, world.core.state.submissions[job.number], job)


def test_a_job_overflows_only_after_its_wait_and_if_it_needs_nothing_of_the_pool(world):
    free = world.submit(overflow=True)
    bound = [world.submit(overflow=True, **need) for need in ({"host": "a"}, {"tags": ("big",)})]
    world.wait(55)
    assert not world.job(free).attempts
    world.wait(10)
    assert world.host_of(free) == "hpc"
    assert not any(world.job(id).attempts for id in bound)


def test_a_refusal_fails_a_job_that_named_the_cluster_and_returns_one_that_overflowed(world):
    world.broken.add("hpc")
    named, overflowed = world.submit(cluster="hpc"), world.submit(overflow=True)
    world.wait(200)
    assert world.job(named).phase == "failed"
    assert (world.job(overflowed).phase, world.outcomes(overflowed)) == ("queued", ["not_started"])


def test_a_job_on_a_cluster_that_is_out_of_reach_starts_nowhere_else(world):
    sent = world.submit(overflow=True)
    world.wait(70)
    world.partition("hpc")
    world.finish("1")
    waiting = world.submit(cluster="hpc")
    world.take_over()
    world.wait(1000, step_s=20)
    assert world.outcomes(sent) == [None]
    assert reason(world, waiting) == "waits for cluster hpc: no route"


def test_a_cluster_is_not_tried_for_ever_for_someone_who_is_not_a_user(world):
    job = world.submit(user="gone", cluster="hpc")
    world.partition("hpc")
    world.change("cancel", job, user="gone")
    world.wait(200)
    failures = world.core.runners.links["gone", "hpc"].failures
    world.wait(1000, step_s=20)
    assert world.job(job).phase == "cancelled"
    assert world.core.runners.links["gone", "hpc"].failures == failures


def test_only_so_many_jobs_wait_in_a_clusters_queue(world, monkeypatch):
    monkeypatch.setattr(Runner, "start", lambda *_: None)
    monkeypatch.setattr(clusters, "MOST_WAITING", 3)
    ids = [world.submit(cluster="hpc") for _ in range(4)]
    assert [world.job(id).phase for id in ids] == ["starting"] * 3 + ["queued"]
    assert "3 jobs of alice wait" in reason(world, ids[-1])
