"""What one user's jobs, runner or plug-in must not do to everybody else."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from maxrm.model.errors import Refused
from maxrm.model.hosts import Gpu
from maxrm.model.pools.config import QueueConfig
from maxrm.policy import DEFAULT
from maxrm.wire.messages import orders as o
from maxrm.wire.rpc.requests import MoveJob
from tests.scheduler.core.world import World

MAIN = QueueConfig(name="main")


def test_a_best_effort_queue_does_not_let_jobs_take_the_room_that_is_held():
    world = World({"a": {}}, queues=(MAIN, QueueConfig(name="spare", best_effort=True)))
    first = world.submit(time_limit_s=100)
    wide = world.submit(cpus=2, time_limit_s=100, priority=1)
    world.submit(time_limit_s=9999)
    world.finish(first)
    assert world.executing() == [wide]


def test_narrow_jobs_do_not_starve_a_wide_one_at_their_queues_limit():
    world = World(policy="easy", queues=(QueueConfig(name="main", max_cpus=2),))
    running = [world.submit(), world.submit()]
    wide = world.submit("bob", cpus=2)
    world.submit(tasks=(1, 2, 3))
    for job in running:
        world.finish(job)
    assert world.executing() == [wide]


def test_an_urgent_job_is_not_started_without_the_gpu_that_it_needs():
    hosts = {"a": {"gpus": (Gpu("small", 1000), Gpu("big", 9000))}}
    world = World(hosts, queues=(MAIN, QueueConfig(name="urgent", urgent=True)))
    world.submit(gpus=1, gpu_memory_mib=8000)
    assert world.job(world.submit(queue="urgent", gpus=1, gpu_memory_mib=8000)).phase == "queued"


def test_a_folder_that_only_one_host_has_sets_no_other_aside():
    world = World({"a": {"speed": 2.0}, "b": {}})
    world.broken = {"a"}
    for _ in range(8):
        world.finish(world.submit(folder="/tmp/only"))
    assert world.core.hosts.open.all()


def test_a_host_that_cannot_start_anything_is_set_aside_by_one_users_jobs():
    world = World({"a": {"speed": 2.0}, "b": {}})
    runner = world.runner("alice", "a")
    runner.start = lambda key, _: runner.end(key, "not_started", detail="cannot start a process")
    for _ in range(5):
        world.finish(world.submit())
    assert world.core.hosts.by_name["a"].set_aside


@pytest.mark.parametrize(
    "report", [o.AttemptStarted("1", 2), o.Roster(0, (o.AttemptChanged("1", 2),))]
)
def test_a_runner_cannot_claim_to_have_restored_a_job_that_it_was_never_sent(report):
    world = World()
    job = world.submit()
    world.ask(MoveJob(job, migrate=True))
    runner = world.runner("alice", "b")
    runner.open = True
    runner.report(report)
    world.handle(runner.outbox.pop())
    world.flow()
    assert (world.outcomes(job), world.executing()) == (["migrated", None], [job])


def test_lines_without_task_numbers_are_counted_from_one():
    world = World()
    job = world.submit(lines=("x", "y"))
    assert sorted(world.executing()) == [f"{job}.1", f"{job}.2"]


def test_a_user_who_fills_the_pool_does_not_shut_the_others_out(monkeypatch):
    monkeypatch.setattr("maxrm.scheduler.core.queue.submissions.MOST_UNFINISHED", 2000)
    world = World()
    world.queue(tasks=tuple(range(2000)))
    with pytest.raises(Refused, match="the pool holds at most 2000"):
        world.queue()
    assert world.queue("bob") == "2"


def test_a_plug_in_that_raises_is_left_out_and_ends_no_scheduler(monkeypatch, caplog):
    def by_name(job, hosts):
        return hosts.named([job.spec.name.lower()])

    class Offered(dict):
        names = ("faulty",)

    entry = SimpleNamespace(load=lambda: replace(DEFAULT, constraints=(by_name,)))
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: Offered(faulty=entry))
    world = World(policy="faulty")
    assert world.host_of(world.submit(name="B")) == "b"
    assert world.job(world.submit()).phase == "running"
    assert "by_name failed for job 2" in caplog.text
