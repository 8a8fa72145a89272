"""Jobs that could wait for ever, stay frozen, or go on from the wrong point."""

import pytest
from msgspec.structs import replace

from maxrm.model.cron import CronSpec
from maxrm.model.errors import Refused
from maxrm.model.hosts import HostReport, HostSample
from maxrm.model.pools.config import HostConfig, OwnerConfig, QueueConfig
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core import events
from maxrm.scheduler.core.admin import backup_restore
from maxrm.scheduler.core.queue.explanations import queue_reason
from maxrm.scheduler.core.state.lanes import LANES_PER_USER
from maxrm.scheduler.store.formats import encode_entry
from maxrm.wire.messages import orders as o
from maxrm.wire.rpc.calendar import AddCronEntries
from maxrm.wire.rpc.requests import EditJob, MoveJob
from tests.scheduler.core.world import World


def reconfigure(world, **changes):
    world.config = replace(world.config, **changes)
    world.handle(events.Configured(world.config, world.core.policies))
    world.flow()


def reason(world, id):
    return queue_reason(world.core, world.core.state.submissions[int(id)], world.job(id))


def parked_job(**fields):
    """A job that ran for 100 s on a, and waits with an image while both owners are there."""
    world = World(lease_s=60, owner=OwnerConfig(grace_s=1))
    job = world.submit(**fields)
    world.wait(100)
    world.owner("b", True)
    world.owner("a", True)
    world.wait(20)
    assert world.outcomes(job) == ["checkpointed"]
    return world, job


def test_a_job_that_the_owners_return_kept_from_starting_goes_elsewhere():
    world = World()
    job = world.queue(restart=False, movable=False)
    world.flow(until=lambda: world.processes())
    runner, key = world.holder(job)
    runner.outbox.clear()
    runner.live[key].frozen = "owner"
    runner.status = lambda p: o.AttemptChanged(*key, started=False, frozen="owner")
    runner.roster()
    world.sample("a", owner="present")
    world.wait(20)
    assert (world.host_of(job), world.executing()) == ("b", [job])


def test_a_job_that_is_frozen_because_the_monitor_died_moves():
    world = World(owner=OwnerConfig(grace_s=10))
    job = world.submit()
    world.processes()[0].frozen = "slave_silent"
    world.sample("a", owner="silent")
    world.holder(job)[0].roster()
    world.wait(30)
    assert (world.host_of(job), world.executing()) == ("b", [job])


def test_many_frozen_jobs_that_cannot_move_do_not_hide_one_that_can():
    world = World({"a": {"cpus": 151}, "b": {}}, owner=OwnerConfig(grace_s=1))
    world.submit(tasks=tuple(range(150)), movable=False, host="a")
    world.sample("b", owner="present")
    job = world.submit()
    world.sample("b")
    world.owner("a", True)
    world.wait(20)
    assert world.executing() == [job]


def test_jobs_that_wait_for_a_lost_host_do_not_hide_their_users_later_ones():
    world = World()
    world.partition("b")
    for number in range(LANES_PER_USER + 300):
        world.queue(host="b", time_limit_s=1 + number)
    job = world.submit()
    world.wait(10)
    assert world.executing() == [job]


def test_a_preempted_job_resumes_when_its_room_came_free_during_its_checkpoint():
    queues = QueueConfig(name="main"), QueueConfig(name="urgent", urgent=True)
    world = World({"a": {}}, queues=queues)
    job, urgent = world.submit(cpus=2, movable=True), world.submit(queue="urgent")
    world.ask(MoveJob(job, migrate=False))
    world.handle(events.Ticked())
    runner, key = world.holder(urgent)
    runner.end(key, "completed")
    world.handle(runner.outbox.pop())
    world.handle(events.Settled())
    world.wait(10)
    assert world.executing() == [job]


def test_a_job_is_not_left_frozen_when_its_link_breaks_as_it_is_parked():
    world = World(owner=OwnerConfig(grace_s=1))
    job = world.submit()
    world.owner("b", True)
    world.owner("a", True)
    world.flow()
    world.tick(5)
    world.flow(until=lambda: world.core.migration.copies)
    runner = world.holder(job)[0]
    world.break_link(runner)
    world.handle(runner.outbox.pop())
    world.flow()
    world.owner("a", False)
    world.wait(60)
    assert world.executing() == [job]


def test_a_job_whose_image_is_lost_has_its_whole_time_limit_again_and_fresh_output():
    world, _ = parked_job(time_limit_s=150)
    reconfigure(world, hosts=(HostConfig(name="c"),))
    facts = replace(world.facts["a"], name="c")
    world.handle(events.HostsReported([HostReport("c", HostSample(owner="absent"), facts)]))
    world.wait(20)
    (process,) = world.processes()
    assert (process.launch.ran_s, process.launch.append) == (0, False)


def test_a_job_whose_image_was_on_its_way_at_a_take_over_does_not_wait_for_a_dead_host():
    world = World({"a": {}, "b": {}, "c": {}}, lease_s=60, owner=OwnerConfig(grace_s=1))
    job = world.submit()
    world.partition("c")
    world.owner("b", True)
    world.owner("a", True)
    world.wait(20)
    world.heal("c")
    world.flow(until=lambda: world.core.migration.copies)
    world.power_cut("a")
    world.power_cut("b")
    world.take_over()
    world.wait(200)
    assert (world.host_of(job), world.executing()) == ("c", [job])


def test_a_job_with_an_image_is_held_and_not_failed_if_no_host_can_start_it():
    world, job = parked_job(restart=False)
    for host in "ab":
        runner = world.runner("alice", host)
        runner.start = lambda key, _, runner=runner: runner.end(key, "not_started", detail="full")
        world.owner(host, False)
    world.wait(10)
    assert world.job(job).phase == "held"
    assert world.images()


def test_a_program_that_saves_its_own_state_does_not_go_back_to_an_older_image():
    world = World()
    job = world.submit(movable=True, checkpoint_signal=10)
    world.save_periodically(job)
    world.wait(100)
    world.finish(job, 85, "checkpointed")
    assert [restored for _, _, restored in world.starts] == [False, False]
    assert world.processes()[0].launch.ran_s == 100


def test_a_program_that_only_ever_asks_to_be_started_again_is_held():
    world = World()
    job = world.submit(checkpoint_exit_code=85, movable=False)
    for _ in range(100):
        world.finish(job, 85, "checkpointed")
    assert world.job(job).phase == "held"


def test_a_job_waits_for_the_memory_that_its_image_needs():
    world = World({"a": {}, "b": {}}, owner=OwnerConfig(grace_s=1))
    job = world.submit()
    world.submit("bob", host="b", memory_mib=2000)
    world.owner("a", True)
    world.save_periodically(job)
    world.finish(job, None, "checkpointed", peak_memory_mib=3000)
    assert world.job(job).phase == "queued"


def test_a_job_that_holds_locks_goes_to_the_host_that_was_named():
    world = World({"a": {"speed": 3.0}, "b": {"speed": 2.0}, "c": {}})
    job = world.submit()
    runner = world.holder(job)[0]
    dump = runner.dump

    def dump_with_locks(process, sync):
        dump(process, sync)
        process.image = replace(process.image, holds_locks=True)

    runner.dump = dump_with_locks
    world.ask(MoveJob(job, migrate=True, host="c"))
    world.flow()
    assert (world.host_of(job), world.executing(), world.core.migration.queued_moves) == (
        "c",
        [job],
        {},
    )


def test_a_job_that_moves_by_the_queue_comes_back_if_its_room_was_taken():
    world = World()
    job = world.submit(checkpoint_signal=10)
    world.ask(MoveJob(job, migrate=True))
    world.partition("b")
    world.finish(job, 0, "checkpointed")
    world.wait(60)
    assert not world.executing()
    world.wait(100)
    assert (world.host_of(job), world.executing()) == ("a", [job])


def test_an_edit_lets_a_job_try_the_hosts_that_could_not_start_it():
    world = World()
    world.broken = {"a"}
    world.sample("b", owner="present")
    job = world.submit()
    world.broken = set()
    world.ask(EditJob(job, {"folder": "/home"}))
    world.flow()
    assert world.executing() == [job]


def test_a_job_can_be_edited_and_explained_after_what_it_named_has_left_the_pool():
    world = World({"a": {}, "b": {}, "c": {}}, queues=(QueueConfig(name="old"),))
    job = world.submit(host="b", exclude=("c",), hold=True)
    reconfigure(world, hosts=world.config.hosts[:1], queues=())
    world.change("release", job)
    assert "no host is called b (--host); edit or cancel it" in reason(world, job)
    world.ask(EditJob(job, {"host": "a"}))
    world.flow()
    assert world.executing() == [job]


def test_a_host_that_has_never_reported_is_judged_by_what_is_declared():
    world = World()
    reconfigure(world, hosts=(*world.config.hosts, HostConfig(name="o", os="Sun", tags=("sun",))))
    assert "never yet heard from" in reason(world, world.submit(os="sun"))
    with pytest.raises(Refused, match="runs Linux"):
        world.submit(os="Linux", tags=("sun",))


def test_a_running_jobs_time_limit_can_be_changed():
    world = World(queues=(QueueConfig(name="main", max_time_s=1000),))
    job = world.submit(time_limit_s=100)
    runner = world.holder(job)[0]
    with pytest.raises(Refused, match="queue main allows"):
        world.ask(EditJob(job, {"time_limit_s": 2000.0}))
    world.ask(EditJob(job, {"time_limit_s": 900.0}))
    world.flow(until=lambda: runner.inbox)
    assert runner.inbox[0].time_limits_s == (900,)


def test_jobs_that_are_due_together_start_in_the_order_of_their_submission():
    world = World({"a": {"cpus": 1}})
    jobs = [world.submit(start_at=world.wall + 10) for _ in range(12)]
    world.wait(15)
    for _ in jobs:
        world.finish(*world.executing())
    assert list(world.ended) == jobs


def test_a_restored_cron_entry_does_not_wait_for_a_run_that_has_ended_since():
    world = World()
    job = JobSpec(command=("work",), folder="/", environment={})
    world.ask(AddCronEntries((CronSpec(expression="* * * * *", job=job),)))
    world.wait(65)
    backup = world.replay()
    world.finish("1")
    records = backup_restore.restore(world.core.state, backup, lambda _: "completed", world.wall)
    world.journal.append(encode_entry(records))
    world.take_over()
    world.wait(60)
    assert world.executing() == ["2"]
