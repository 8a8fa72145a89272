"""Full disks, broken copies, unfit hosts and shutdowns cost a job none of its saved work."""

from typing import get_args

import pytest

from maxrm.client.jobs.move_results import why_not_moved, why_not_saved
from maxrm.model.errors import NotAllowed, Refused
from maxrm.model.jobs import JobInfo
from maxrm.scheduler.api.job_views import JobViews
from maxrm.scheduler.core.execution import images
from maxrm.scheduler.core.migration import moves
from maxrm.scheduler.core.queue.explanations import explain_waiting
from maxrm.scheduler.core.state import transitions
from maxrm.wire.messages import orders as o
from maxrm.wire.messages.launcher import Reported
from maxrm.wire.rpc.images import DiscardImages
from maxrm.wire.rpc.requests import MoveJob
from maxrm.wire.transport.codec import decode, encode
from tests.scheduler.core.saved_work import SavedWork
from tests.scheduler.core.world import World


def lab(others="bc"):
    """Jobs prefer a, and every event is checked against promise 8."""
    world = World({"a": {"speed": 2.0}} | {name: {} for name in others}, lease_s=60)
    SavedWork(world)
    return world


def saved_job(world, after_s=1000, **fields):
    """A job on a, with an image there and on b."""
    job = world.submit(**fields)
    world.wait(after_s, step_s=10)
    world.save_periodically(job)
    world.flow()
    assert world.job(job).images[-1].hosts == ("a", "b")
    return job


def claim(world, job):
    runner, key = world.holder(job)
    world.sample(runner.host, owner="claimed")
    runner.save_and_end(key)
    world.flow()


def why(world, id):
    return explain_waiting(world.core, world.core.state.submissions[int(id)], world.job(id), id)


def goes_on_from(world, job):
    (process,) = world.processes(job)
    return process.launch.ran_s


def test_every_stage_has_a_step_and_a_way_out_and_every_event_has_a_row():
    stages = set(get_args(transitions.Stage))
    assert moves._STEPS.keys() == set(transitions.MOVES.values()) == stages - {"new"}
    under_way = stages - {"new", "moved", "failed", "declined", "closed"}
    for event in ("interrupted", "source ended"):
        assert {stage for stage, each in transitions.MOVES if each == event} == under_way
    assert {event for _, event in transitions.MOVES} == set(get_args(transitions.MoveEvent))
    assert {event for _, event in transitions.IMAGES} == set(get_args(transitions.ImageEvent))


@pytest.mark.parametrize("fault", ["full", "flaky"])
def test_a_full_target_or_a_broken_copy_says_nothing_against_the_last_copy_in_reach(fault):
    world = lab()
    job = saved_job(world, exclude=("b",))
    getattr(world, fault).add("c")
    world.power_cut("a")
    world.wait(3000, step_s=10)
    assert (world.job(job).phase, world.job(job).images[-1].hosts) == ("queued", ("a", "b"))
    assert len(world.outcomes(job)) < 15
    assert "its image is kept, and 'maxrm checkpoint --discard 1'" in why(world, job).summary
    getattr(world, fault).clear()
    world.wait(3600, step_s=10)
    assert (world.host_of(job), goes_on_from(world, job)) == ("c", 1000)


def test_a_claim_while_three_targets_are_full_loses_nothing():
    world = lab("bcd")
    job = world.submit()
    world.wait(100)
    world.full = set("bcd")
    claim(world, job)
    world.wait(600)
    assert (world.job(job).phase, world.images()) == ("queued", ["a"])
    world.sample("a")
    world.flow()
    assert goes_on_from(world, job) == 100


def test_a_second_copy_goes_to_another_host_if_the_first_choice_is_full():
    world = lab()
    job = world.submit()
    world.full = {"b"}
    world.ask(MoveJob(job, migrate=False))
    world.flow()
    assert world.job(job).images[-1].hosts == ("a", "c")


def test_a_corrupt_copy_is_dropped_and_the_other_one_used():
    world = lab()
    job = saved_job(world, exclude=("b",))
    runner, key = world.holder(job)
    runner.corrupt |= runner.images.keys()
    world.sample("a", owner="claimed")
    runner.end(key, "lost")
    world.flow()
    assert (goes_on_from(world, job), world.images()) == (1000, ["b", "c"])


def test_a_job_whose_only_copy_has_vanished_is_not_tried_with_it_for_ever():
    world = lab("")
    job = world.submit(movable=True, restart=False)
    claim(world, job)
    world.runner("alice", "a").images.clear()
    world.sample("a")
    world.flow()
    assert "release it to start from the beginning" in world.job(job).reason
    world.change("release", job)
    assert world.starts[-1] == (job, "a", False)


def test_the_text_of_an_old_runner_is_taken_for_its_kind():
    world = lab()
    job = saved_job(world, exclude=("c",))
    runner, detail = world.runner("alice", "b"), "the disk that holds checkpoints is full"
    runner.start = lambda key, _: runner.end(key, "restore_failed", detail=detail)
    world.power_cut("a")
    world.wait(80)
    del runner.start
    world.wait(80)
    assert (world.host_of(job), goes_on_from(world, job)) == ("b", 1000)


def test_a_job_that_no_present_host_can_restore_waits_for_one_that_can():
    world = lab()
    job = saved_job(world)
    world.broken = {"b", "c"}
    world.power_cut("a")
    world.wait(5000, step_s=10)
    summary = why(world, job).summary
    assert "another libc" in summary and "--discard" in summary
    world.heal("a")
    world.wait(20)
    assert (world.host_of(job), goes_on_from(world, job)) == ("a", 1000)


def held_job():
    world = lab()
    job = saved_job(world)
    world.broken = set("abc")
    world.finish(job, outcome="lost", exit_code=None)
    assert world.job(job).phase == "held" and "--discard" in why(world, job).summary
    return world, job


def test_a_job_that_no_host_can_restore_is_held_and_a_release_tries_each_again():
    world, job = held_job()
    world.broken.remove("b")
    world.change("release", job)
    assert (world.host_of(job), goes_on_from(world, job)) == ("b", 1000)


def test_only_its_user_can_start_a_waiting_job_afresh():
    world, job = held_job()
    world.broken.clear()
    with pytest.raises(NotAllowed, match="only alice"):
        world.ask(DiscardImages(job), "admin")
    world.ask(DiscardImages(job))
    world.flow()
    assert (goes_on_from(world, job), world.images()) == (0, [])
    for id, words in (job, "has a host"), ("x", "not a waiting job"), ("9", "not a waiting job"):
        with pytest.raises(Refused, match=words):
            world.ask(DiscardImages(id))
    with pytest.raises(Refused, match="no checkpoint"):
        world.ask(DiscardImages(world.submit(hold=True)))


def test_a_file_that_differs_on_other_hosts_says_nothing_against_a_jobs_last_moment():
    world = lab()
    job = world.submit()
    world.wait(100)
    for host in "bc":
        runner = world.runner("alice", host)
        runner.start = lambda key, _, r=runner: r.end(key, "restore_failed", kind="file_changed")
    claim(world, job)
    assert world.outcomes(job) == ["checkpointed", "restore_failed", "restore_failed"]
    world.sample("a")
    world.flow()
    assert goes_on_from(world, job) == 100


def test_a_job_does_not_wait_for_a_second_opinion_from_a_host_that_has_gone():
    world = lab()
    job = saved_job(world, after_s=20)
    world.wait(10)
    world.write_to_a_file(job)
    world.power_cut("a")
    world.cut.add("c")  # and it has yet to be missed
    world.wait(300)
    assert world.outcomes(job)[:3] == ["lost", "restore_failed", "not_started"]
    assert goes_on_from(world, job) == 0


def shut_down_under_a_writer(heard, more_s=500):
    """The job has an image of 1000 s on b, which its file has outdated, and a later one on a."""
    world = lab()
    job = saved_job(world)
    world.wait(more_s, step_s=10)
    world.holder(job)[0].roster()
    world.flow()
    world.write_to_a_file(job)
    world.shut_down("a", heard)
    return world, job


@pytest.mark.parametrize("take_over", [False, True])
@pytest.mark.parametrize("heard", [True, False])
def test_after_a_shutdown_a_job_waits_for_its_better_image(heard, take_over):
    world, job = shut_down_under_a_writer(heard)
    world.wait(120)
    if take_over:
        world.take_over()
    found = why(world, job)
    assert "waits for a, where its image" in found.summary and found.expected_start_at is None
    assert "cheaper than doing 8m20s of work again" in found.summary
    world.heal("a")
    world.wait(30)
    assert goes_on_from(world, job) == 1500
    assert "restore_failed" not in world.outcomes(job)


@pytest.mark.parametrize("heard", [True, False])
def test_once_the_older_image_is_refused_all_of_the_work_is_worth_waiting_for(heard):
    world, job = shut_down_under_a_writer(heard)
    world.wait(1400, step_s=10)
    assert "restore_failed" in world.outcomes(job) and not world.processes()
    assert "cheaper than doing 25m of work again" in why(world, job).summary
    world.wait(120)
    assert goes_on_from(world, job) == 0
    world.heal("a")
    world.wait(60)
    assert world.images() == []


def test_a_job_does_not_wait_long_for_an_image_that_is_only_a_little_better():
    world, job = shut_down_under_a_writer(heard=True, more_s=20)
    world.written_at_s.clear()
    world.wait(30)
    assert goes_on_from(world, job) == 1000


def test_an_image_is_not_given_up_while_no_host_is_free_for_a_fresh_start():
    world = lab()
    job = world.submit()
    world.wait(100)
    for host in "bc":
        world.owner(host, True)
    world.shut_down("a")
    world.wait(2000, step_s=10)
    world.heal("a")
    world.wait(30)
    assert goes_on_from(world, job) == 100


@pytest.mark.parametrize("discarded", [False, True])
def test_a_roster_brings_back_an_image_that_was_never_heard_of_unless_it_was_discarded(discarded):
    world = lab()
    job = saved_job(world, after_s=100)
    for host in "bc":
        world.owner(host, True)
    world.partition("a")
    world.wait(40)
    runner, key = world.holder(job)
    runner.save_and_end(key)
    world.wait(200)
    assert world.outcomes(job) == ["lost"]
    if discarded:
        world.ask(DiscardImages(job))
    world.sample("a", owner="present")
    world.cut.clear()
    world.wait(30)
    world.sample("a")
    world.flow()
    assert goes_on_from(world, job) == (0 if discarded else 140)


def order_a_restore_that_is_never_answered(world, job):
    """The job's host a is cut off, and b loses power before it has reported the restore."""
    world.partition("a")
    while not (job in world.core.runs and world.core.runs[job].sent and world.host_of(job) == "b"):
        world.tick(1)
        world.flow(until=lambda: world.host_of(job) == "b" and world.core.runs[job].sent)
    world.power_cut("b")


@pytest.mark.parametrize("take_over", [False, True])
def test_an_image_that_comes_too_late_for_a_restore_does_not_replace_the_one_in_use(take_over):
    world = lab()
    job = saved_job(world)
    world.wait(10)
    runner, key = world.holder(job)
    runner.dump(runner.live[key])
    order_a_restore_that_is_never_answered(world, job)
    if take_over:
        world.take_over()
    world.heal("a")
    world.wait(30)
    assert [(k.image.ran_s, len(k.hosts)) for k in world.job(job).images] == [(1000, 2), (1010, 2)]
    world.wait(60)
    assert world.outcomes(job) == ["lost", "lost", None]
    assert goes_on_from(world, job) == 1000


def test_a_job_whose_image_went_during_a_lost_restore_has_fresh_output():
    world = lab()
    job = saved_job(world)
    order_a_restore_that_is_never_answered(world, job)
    world.power_cut("a")
    world.watchers.clear()
    (kept,) = world.job(job).images
    for host in kept.hosts:
        images.drop_bad_copy(world.core, world.job(job), kept.image.id, host)
    world.wait(90)
    assert goes_on_from(world, job) == 0 and not world.processes(job)[0].launch.append


def test_a_host_that_comes_back_without_the_expected_image_is_not_waited_for():
    world = lab()
    job = world.submit()
    world.wait(1000, step_s=10)
    world.full = {"a"}
    world.shut_down("a", heard=False)
    world.wait(100)
    assert "where its image should be" in why(world, job).summary
    row = JobViews(world.core, "alice").of_job(world.core.state.submissions[1], world.job(job))
    assert row.last_checkpoint_at is None
    world.heal("a")
    world.wait(30)
    assert goes_on_from(world, job) == 0 and not world.processes(job)[0].launch.append


@pytest.mark.parametrize("memory_mib", [1, 500])
def test_moves_that_keep_failing_do_not_fill_the_disk_with_images(memory_mib):
    world = lab()
    job = world.submit(memory_mib=memory_mib)
    world.full = {"b", "c"}
    for _ in range(10):
        world.ask(MoveJob(job, migrate=True))
        world.wait(10)
        world.save_periodically(job)
        world.wait(10)
    assert len(world.images()) <= (1 if memory_mib == 1 else 3)


def info(world, id):
    row = JobViews(world.core, "alice").of_job(world.submissions[id], world.job(id))
    return decode(encode(row), JobInfo)


FAULTS = {
    "nothing": lambda world, job: None,
    "take-over": lambda world, job: world.take_over(),
    "power cut": lambda world, job: world.power_cut("a"),
    "full target": lambda world, job: world.full.add("c"),
    "cancel": lambda world, job: world.change("cancel", job),
}


def disturb(request, fault, steps, **fields):
    """The job as a client sees it before its request, and once that has settled."""
    world = lab()
    job = world.submit(**fields)
    world.submissions = {job: world.core.state.submissions[int(job)]}
    world.wait(50)
    before = info(world, job)
    world.ask(request)
    left = iter(range(steps))
    world.flow(until=lambda: next(left, None) is None)
    FAULTS[fault](world, job)
    while job in world.core.migration.moves or job in world.core.migration.queued_moves:
        world.wait(1)
    return world, before, info(world, job)


@pytest.mark.parametrize("steps", range(10))
@pytest.mark.parametrize("fault", FAULTS)
def test_a_move_is_called_a_success_exactly_if_the_job_went_on_at_that_host(fault, steps):
    world, before, after = disturb(MoveJob("1", migrate=True, host="c"), fault, steps)
    went_on = any(a.host == "c" and a.restored and a.started_at for a in after.attempts)
    problem = why_not_moved(before, after, "C")
    assert bool(problem) != went_on and (went_on or fault != "nothing")
    if fault == "take-over" and not went_on:
        assert "the scheduler was lost" in problem and not world.job("1").saving


@pytest.mark.parametrize("steps", range(5))
@pytest.mark.parametrize("fault", FAULTS)
def test_a_checkpoint_is_called_a_success_only_if_an_image_was_made(fault, steps):
    world, before, after = disturb(MoveJob("1", migrate=False), fault, steps)
    problem = why_not_saved(before, after)
    assert problem or world.synced
    assert not problem or fault not in ("nothing", "full target")


def test_a_program_that_was_to_save_itself_is_not_called_saved_after_a_take_over():
    _, before, after = disturb(MoveJob("1", migrate=False), "take-over", 0, checkpoint_signal=10)
    assert "the scheduler was lost" in why_not_saved(before, after)


def test_a_program_that_ignores_its_checkpoint_signal_is_not_called_saved():
    world, before, _ = disturb(MoveJob("1", migrate=False), "nothing", 9, checkpoint_signal=10)
    assert "it was evicted on a" in why_not_saved(before, info(world, "1"))


def test_a_move_is_given_up_if_its_job_turns_out_to_have_run_on():
    world = lab()
    job = world.submit()
    world.ask(MoveJob(job, migrate=True))
    world.flow(until=lambda: world.core.migration.copies)
    runner, key = world.holder(job)
    runner.live[key].ran_s += 1
    runner.dump(runner.live[key])
    runner.report(o.Checkpointed(*key, runner.live[key].image, True))
    world.handle(runner.outbox.popleft())
    world.flow()
    assert (world.executing(), world.host_of(job)) == ([job], "a")


def test_rosters_that_are_older_than_a_lost_start_do_not_leave_its_process_behind():
    world = lab("b")
    job = world.queue()
    runner = world.runner("alice", "a")
    world.flow(until=lambda: runner.inbox)
    old = o.Roster(world.now)
    runner.obey(runner.inbox.popleft())
    world.tick(100)
    for _ in range(2):
        world.handle(Reported("alice", "a", old))
    world.sample("a", owner="present")
    world.take_over()
    world.wait(30)
    assert [process.number for process in world.processes(job)] == [2]
