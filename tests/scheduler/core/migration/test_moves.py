import pytest

from maxrm.model.pools.config import OwnerConfig
from maxrm.model.spec import Interactive
from maxrm.wire.messages.launcher import CopyImage
from maxrm.wire.messages.orders import AttemptChanged, CheckpointAttempt
from maxrm.wire.rpc.requests import MoveJob
from tests.scheduler.core.world import World


@pytest.fixture
def world():
    return World({"a": {"speed": 1.2}, "b": {}}, lease_s=60, owner=OwnerConfig(grace_s=30))


def test_a_brief_touch_only_suspends(world):
    job = world.submit()
    world.owner("a", True)
    world.wait(25)
    assert (world.job(job).phase, world.job(job).reason) == (
        "suspended",
        "the owner of a is using it",
    )
    world.owner("a", False)
    world.wait(60)
    assert (world.job(job).phase, world.outcomes(job)) == ("running", [None])


def test_after_the_grace_time_the_job_goes_on_elsewhere_and_its_images_go_with_its_end(world):
    job = world.submit(time_limit_s=1000)
    world.wait(100)
    world.owner("a", True)
    world.wait(40)
    assert world.starts == [(job, "a", False), (job, "b", True)]
    assert world.processes(job)[0].launch.ran_s == 100
    assert (world.outcomes(job), world.job(job).failures) == (["migrated", None], 0)
    world.finish(job)
    assert world.images() == []


@pytest.mark.parametrize("source_answers", [True, False])
def test_a_job_with_connections_goes_on_only_once_its_source_has_closed_them(world, source_answers):
    job, world.connections = world.submit(), ("192.0.2.1:5555",)
    world.ask(MoveJob(job, migrate=True))
    world.flow(until=lambda: world.host_of(job) == "b")
    if source_answers:
        world.flow(until=lambda: world.executing(job))
        assert len(world.processes(job)) == 1
    else:
        world.partition("a")
        world.wait(4, step_s=1)
        assert not world.executing(job)
        world.wait(2, step_s=1)
    assert world.executing(job) == [job]


def test_with_no_free_host_the_job_waits_with_its_image_on_two_hosts(world):
    job = world.submit()
    world.owner("a", True)
    world.owner("b", True)
    world.wait(40)
    assert (world.job(job).phase, world.processes(), world.images()) == ("queued", [], ["a", "b"])
    world.power_cut("a")
    world.owner("b", False)
    world.flow()
    assert world.starts[-1] == (job, "b", True)


def test_an_unmovable_job_stays_frozen(world):
    job = world.submit(movable=False)
    world.owner("a", True)
    world.wait(4000, step_s=15)
    assert (world.job(job).phase, world.outcomes(job)) == ("suspended", [None])


@pytest.mark.parametrize(
    ("ran_s", "restart", "outcomes"),
    [(10, True, 2), (10, False, 1), (5000, True, 1)],
)
def test_after_a_failed_dump_only_a_young_job_restarts(world, ran_s, restart, outcomes):
    job = world.submit(restart=restart)
    world.wait(ran_s, step_s=10)
    world.dump_problem = "it holds a socket"
    world.owner("a", True)
    world.wait(60)
    assert world.job(job).checkpoint_problem == "it holds a socket"
    assert len(world.outcomes(job)) == outcomes


def test_a_failed_restore_leaves_the_job_running_where_it_was(world):
    job = world.submit()
    world.broken = {"b"}
    world.ask(MoveJob(job, migrate=True))
    world.flow()
    assert (world.executing(), world.outcomes(job)) == ([job], [None])
    assert "another libc" in world.job(job).checkpoint_problem


def test_an_image_that_a_power_cut_takes_in_mid_move_leaves_the_one_before(world):
    job = world.submit()
    world.wait(50)
    world.cut = {"b"}
    world.ask(MoveJob(job, migrate=False))
    world.flow()
    (earlier,) = world.job(job).images
    assert earlier.hosts == ("a",)
    world.cut = set()
    world.wait(40)
    world.ask(MoveJob(job, migrate=True))
    world.flow(until=lambda: world.job(job).images[-1] is not earlier)
    world.power_cut("a")
    world.heal("a")
    world.wait(200)
    assert [process.launch.ran_s for process in world.processes(job)] == [50]


@pytest.mark.parametrize("steps", range(12))
@pytest.mark.parametrize("fault", ["take_over", "a", "b"])
def test_a_fault_at_any_step_of_a_move_leaves_one_attempt_running(world, fault, steps):
    job = world.submit()
    world.ask(MoveJob(job, migrate=True))
    left = iter(range(steps))
    world.flow(until=lambda: next(left, None) is None)
    world.take_over() if fault == "take_over" else world.power_cut(fault)
    world.wait(200)
    assert (world.executing(), len(world.processes())) == ([job], 1)


@pytest.mark.parametrize("steps", range(16))
@pytest.mark.parametrize("fault", ["take_over", "link", "a", "b"])
def test_a_fault_while_a_big_job_warms_its_target_leaves_no_move_hanging(world, fault, steps):
    job = world.submit(memory_mib=500)
    source, _ = world.holder(job)
    world.ask(MoveJob(job, migrate=True))
    left = iter(range(steps))
    world.flow(until=lambda: next(left, None) is None)
    faults = {"take_over": world.take_over, "link": lambda: world.break_link(source)}
    faults.get(fault, lambda: world.power_cut(fault))()
    world.wait(200)
    assert (world.executing(), len(world.processes()), world.core.migration.moves) == ([job], 1, {})


def test_a_big_job_runs_on_until_its_target_has_a_first_image(world):
    job = world.submit(memory_mib=500)
    world.ask(MoveJob(job, migrate=True))
    world.flow(until=lambda: "b" in world.images())
    assert (world.executing(), world.host_of(job)) == ([job], "a")
    (first,) = world.job(job).images
    world.flow()
    assert (world.executing(), world.host_of(job), world.images()) == ([job], "b", ["a", "b"])
    assert [kept.image for kept in world.job(job).images] == [first.image]


@pytest.mark.parametrize("steps", range(24))
@pytest.mark.parametrize("memory_mib", [1, 500])
def test_a_power_cut_of_every_host_in_mid_move_goes_back_to_an_image(world, memory_mib, steps):
    job = world.submit(memory_mib=memory_mib)
    world.wait(50)
    world.save_periodically(job)
    world.wait(20)
    world.ask(MoveJob(job, migrate=True))
    left = iter(range(steps))
    world.flow(until=lambda: next(left, None) is None)
    for host in "ab":
        world.power_cut(host)
    for host in "ab":
        world.heal(host)
    world.wait(200)
    assert [process.launch.ran_s >= 50 for process in world.processes(job)] == [True]


def test_a_lost_job_resumes_from_its_last_checkpoint_unless_that_might_repeat_a_finish(world):
    job, once = world.submit(), world.submit(restart=False, exclude=("b",))
    for id in job, once:
        world.save_periodically(id)
    world.flow()
    world.power_cut("a")
    world.wait(80)
    assert world.starts[-1] == (job, "b", True)
    world.heal("a")
    world.wait(20)
    assert world.job(once).phase == "held"


def test_an_interactive_job_is_checkpointed_only_when_another_host_is_ready(world):
    job = world.submit(interactive=Interactive(), movable=True)
    world.owner("b", True)
    world.owner("a", True)
    runner, key = world.holder(job)
    runner.status = lambda _: AttemptChanged(*key, wanted_away=True)
    world.wait(120)
    assert (world.executing(), world.images()) == ([job], [])
    world.owner("b", False)
    world.wait(10)
    assert world.starts[-1] == (job, "b", True)


def test_a_job_moves_for_speed_once_and_never_back(world):
    job = world.submit(cpus=2, estimate_s=90_000)
    world.sample("a", cpu_percent=20)
    world.wait(1000)
    assert world.host_of(job) == "a"
    world.sample("a", cpu_percent=70)
    world.wait(200)
    assert world.host_of(job) == "b"
    world.sample("a")
    world.sample("b", cpu_percent=70)
    world.wait(2000)
    assert world.outcomes(job) == ["migrated", None]


def test_a_job_about_to_end_is_not_moved_for_speed(world):
    job = world.submit(cpus=2, estimate_s=90_000, time_limit_s=640)
    runner, key = world.holder(job)
    runner.status = lambda _: AttemptChanged(*key, memory_mib=3000)
    world.sample("a", cpu_percent=70)
    world.wait(639)
    assert world.outcomes(job) == [None]


def test_submit_warns_once_where_no_host_can_checkpoint():
    world = World({name: {"checkpoint_problem": "no CRIU"} for name in "ab"})
    for _ in range(2):
        job = world.submit()
    assert [b"no CRIU" in reply for reply in world.replies.values()] == [True, False]
    assert not world.processes(job)[0].launch.movable


def test_a_move_goes_on_if_a_newer_image_replaces_the_one_being_copied(world):
    job = world.submit()
    world.ask(MoveJob(job, migrate=True))
    world.flow(until=lambda: world.core.migration.copies)
    world.save_periodically(job)
    runner, _ = world.holder(job)
    while runner.outbox:
        world.handle(runner.outbox.popleft())
    world.flow()
    assert (world.executing(), world.host_of(job)) == ([job], "b")


def test_a_claimed_hosts_job_is_copied_once_and_never_to_the_schedulers_host():
    world, copies = (
        World({"a": {"tags": ("server",)}} | {n: {"tags": ("desk",)} for n in "bcd"}),
        [],
    )
    world.sample("a", disk_free_mib=10**6)
    job = world.submit(tags=("desk",))
    world.watchers.append(
        lambda _, told: copies.extend(i for i in told if isinstance(i, CopyImage))
    )
    first = world.host_of(job)
    world.sample(first, owner="claimed")
    world.holder(job)[0].save_and_end((job, 1))
    world.flow()
    assert [copy.target for copy in copies] == [world.host_of(job)] != [first]
    world.save_periodically(job)
    world.flow()
    assert len(copies) == 2 and "a" not in world.images()


@pytest.mark.parametrize(("copy_s", "pauses"), [(0.1, [True]), (3, [False, True])])
def test_a_first_image_is_made_only_if_the_last_copy_was_slow(world, copy_s, pauses):
    world.image_mib = 500
    job, orders = world.job(world.submit(memory_mib=500)), []
    world.ask(MoveJob(job.id, migrate=True))
    move = world.core.migration.moves[job.id]
    world.flow(until=lambda: move.stage == "predumping")
    world.now += 1
    world.flow(until=lambda: move.stage == "precopying")
    world.now += copy_s
    world.flow()
    world.watchers.append(lambda _, told: orders.extend(getattr(i, "order", None) for i in told))
    world.ask(MoveJob(job.id, migrate=True))
    world.flow()
    assert [order.pause for order in orders if isinstance(order, CheckpointAttempt)] == pauses
