import pytest

from maxrm.model.errors import InvalidInput, NotAllowed, Refused
from maxrm.wire.rpc.requests import EditJob
from tests.scheduler.core.world import World


@pytest.fixture
def world():
    return World(lease_s=60)


def test_a_retried_submission_makes_one_job_even_across_a_take_over(world):
    first = world.queue(id=b"once")
    world.take_over()
    assert world.queue(id=b"once") == first
    assert len(world.core.state.submissions) == 1


def test_a_failed_job_is_retried_as_often_as_asked(world):
    job = world.submit(retries=2)
    for _ in range(3):
        world.finish(job, 3)
    assert (world.job(job).phase, world.job(job).exit_code) == ("failed", 3)
    assert world.outcomes(job) == ["failed"] * 3


def test_dependants_start_or_are_cancelled_by_how_the_job_ended(world):
    first = world.submit(tasks=(1, 2))
    good, any_end, bad, task = (
        world.submit(after=(first,)),
        world.submit(after_any=(first,)),
        world.submit(after_failure=(first,)),
        world.submit(after=(f"{first}.1",)),
    )
    chained = world.submit(after=(good,))
    world.finish(f"{first}.1")
    assert sorted(world.executing()) == [f"{first}.2", task]
    world.take_over()
    world.flow()
    world.finish(f"{first}.2", 1)
    assert sorted(world.executing()) == [any_end, bad, task]
    assert [world.job(id).phase for id in (good, chained)] == ["cancelled"] * 2


def test_a_job_ends_in_one_way_whether_its_dependency_failed_before_or_after_it_came(world):
    job = world.submit()
    early = world.submit(after=(job,))
    world.finish(job, 1)
    late = world.submit(after=(job,))
    reason = f"job {job}, which it waited for, did not complete"
    endings = [(world.job(id).phase, world.job(id).reason) for id in (early, late)]
    assert endings == [("cancelled", reason)] * 2
    assert not world.executing()


def test_a_deferred_job_starts_at_its_moment_and_can_be_brought_forward(world):
    soon, late = (world.submit(start_at=world.wall + wait_s) for wait_s in (100, 9999))
    world.wait(95)
    assert not world.executing()
    world.wait(5)
    assert world.executing() == [soon]
    world.ask(EditJob(late, {"start_at": world.wall}))
    world.flow()
    assert late in world.executing()


def test_a_full_disk_holds_the_array_instead_of_failing_it(world):
    array = world.submit(tasks=tuple(range(20)), max_running=1)
    world.finish(f"{array}.0", None, "output_full", detail="no space left")
    assert world.core.state.submissions[1].counts == {"held": 20}
    world.change("release", array)
    assert world.executing() == [f"{array}.0"]


def test_a_lost_job_starts_elsewhere_only_after_its_lease_and_its_first_attempt_is_killed(world):
    job = world.submit()
    world.partition("a")
    world.wait(60)
    assert world.outcomes(job) == [None]
    world.wait(10)
    assert (world.outcomes(job), world.executing()) == (["lost", None], [job])
    world.heal("a")
    world.wait(20)
    assert [p.number for p in world.processes()] == [2]


def test_a_new_leader_counts_the_lease_from_the_start(world):
    job = world.submit()
    world.partition("a")
    world.wait(50)
    world.take_over()
    world.wait(55)
    assert world.outcomes(job) == [None]


@pytest.mark.parametrize("without_leader_s", [0, 86_400])
def test_work_that_dies_with_the_leaders_host_counts_as_lost(world, without_leader_s):
    job = world.submit()
    world.wait(300)
    world.power_cut("a")
    world.now += without_leader_s
    world.take_over()
    world.wait(100)
    lost = world.job(job).attempts[0]
    assert lost.outcome == "lost" and 300 <= lost.ran_s <= 420


def test_a_job_frozen_by_its_lease_thaws_if_it_is_still_current(world):
    job = world.submit()
    world.now += 100
    assert not world.executing()
    world.take_over()
    world.flow()
    assert (world.executing(), world.outcomes(job)) == ([job], [None])


def test_a_rebooted_host_is_proof_enough_to_start_again(world):
    job, once = world.submit(host="a"), world.submit(host="a", restart=False)
    world.power_cut("a")
    world.wait(500)
    assert world.outcomes(job) == world.outcomes(once) == [None]
    world.heal("a")
    world.wait(20)
    assert world.outcomes(job) == ["lost", None]
    assert (world.job(once).phase, world.outcomes(once)) == ("failed", ["lost"])


def test_a_job_that_finished_unseen_keeps_its_exit_status(world):
    job = world.submit()
    world.partition("a")
    world.finish(job, 7)
    world.take_over()
    world.heal("a")
    world.wait(20)
    assert (world.job(job).exit_code, world.outcomes(job)) == (7, ["failed"])


def test_a_job_cancelled_out_of_reach_is_killed_when_its_host_is_back(world):
    job = world.submit(host="a")
    world.partition("a")
    world.change("cancel", job)
    assert world.job(job).phase == "cancelled"
    world.take_over()
    world.heal("a")
    world.wait(20)
    assert not world.processes()


def test_only_its_user_or_an_admin_changes_a_job_and_no_admin_its_variables(world):
    job = world.submit(hold=True)
    for action in ("cancel", "hold", "release"):
        with pytest.raises(NotAllowed):
            world.change(action, job, user="bob")
    with pytest.raises(NotAllowed):
        world.ask(EditJob(job, {"priority": 1}), "bob")
    with pytest.raises(NotAllowed):
        world.ask(EditJob(job, {"env": {"LD_PRELOAD": "x"}}), "admin")
    world.change("cancel", job, user="admin")
    assert world.job(job).reason == "cancelled by admin"


@pytest.mark.parametrize(
    ("changes", "error"),
    [({"cpus": 99}, Refused), ({"cpus": "two"}, InvalidInput), ({"command": ["x"]}, InvalidInput)],
)
def test_a_bad_edit_changes_nothing(world, changes, error):
    job = world.submit(hold=True)
    before = len(world.journal)
    with pytest.raises(error):
        world.ask(EditJob(job, changes))
    assert len(world.journal) == before
