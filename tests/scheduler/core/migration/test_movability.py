"""What users are told of a job's moves, and what the scheduler makes of its host's findings."""

import pytest

from maxrm.model.forecast import HORIZONS_S, Outlook
from maxrm.model.hosts import Gpu
from maxrm.model.pools.config import ClusterConfig, OwnerConfig
from maxrm.model.spec import Interactive
from maxrm.scheduler.api.job_views import JobViews
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.state.jobs import Job
from maxrm.scheduler.store.formats import decode_entry, decode_snapshot, encode_snapshot
from maxrm.wire.rpc.requests import MoveJob
from tests.scheduler.core.world import World

BLOCKER = "it uses /home/alice/secret.fifo, which cannot be saved; close it"
PEER = "192.0.2.7:8931"
CUT = f"its connection to {PEER} was cut"


@pytest.fixture
def world():
    return World({"a": {"speed": 1.2}, "b": {}}, lease_s=60, owner=OwnerConfig(grace_s=30))


def info(world, id, reader="alice"):
    submission = world.core.state.submissions[int(id.partition(".")[0])]
    return JobViews(world.core, reader).row(submission, world.core.state.find(id))


def verdict(world, id, reader="alice"):
    found = info(world, id, reader)
    return found.can_move, found.cannot_move_because


def test_a_job_is_unknown_until_examined_and_then_follows_its_hosts_findings(world):
    job, waiting = world.submit(), world.submit(hold=True)
    assert verdict(world, job) == verdict(world, waiting) == (None, ())
    for found, told in (((), True), ((BLOCKER,), False), ((), True)):
        world.core.state.touched.clear()
        world.examine(job, blockers=found)
        assert verdict(world, job) == (told, found)
        assert list(world.core.state.touched) == [int(job)]  # so watchers hear of it
    world.save_periodically(job)
    world.flow()
    assert info(world, job).last_checkpoint_at == info(world, job).checkpoint_at == world.wall


def test_a_new_leader_learns_the_findings_from_the_first_roster(world):
    job = world.submit()
    world.examine(job, blockers=(BLOCKER,))
    world.take_over()
    world.flow()
    assert verdict(world, job) == (False, (BLOCKER,))


def test_rosters_that_repeat_a_finding_record_nothing_and_wake_no_watcher(world):
    free, blocked = world.submit(), world.submit()
    world.examine(blocked, blockers=(BLOCKER,))
    world.wait(100)
    entries = len(world.journal)
    world.core.state.touched.clear()
    world.wait(100)
    kinds = {type(each).__name__ for e in world.journal[entries:] for each in decode_entry(e)}
    assert kinds == {"PoolWatched"}  # the statistics of each minute
    assert not world.core.state.touched
    assert verdict(world, free) == (True, ())


@pytest.mark.parametrize(
    ("hosts", "fields", "words"),
    [
        ({"a": {}, "b": {}}, {"movable": False}, ["--not-movable"]),
        ({"a": {}}, {}, ["only one host"]),
        ({"a": {"checkpoint_problem": "it has not been probed yet"}}, {}, ["only one host"]),
        ({"a": {"gpus": (Gpu(name="g", memory_mib=1),)}}, {"gpus": 1}, ["a GPU"]),
        ({"a": {}, "b": {}}, {"interactive": Interactive()}, ["interactive"]),
        ({"a": {}, "b": {}}, {"interactive": Interactive(x11=True), "movable": True}, ["X11"]),
        ({"a": {"checkpoint_problem": "no CRIU"}, "b": {}}, {"host": "a"}, ["(no CRIU)"]),
        ({"a": {"checkpoint_problem": "no CRIU"}}, {}, ["only one host", "(no CRIU)"]),
        ({"a": {}, "b": {}}, {"checkpoint_signal": 10, "host": "a"}, ["pinned to a"]),
    ],
)
def test_the_schedulers_own_reasons_are_given_at_once(hosts, fields, words):
    world = World(hosts)
    can_move, reasons = verdict(world, world.submit(**fields))
    assert can_move is False
    assert all(word in reason for word, reason in zip(words, reasons, strict=True))


def test_a_job_on_a_cluster_cannot_move():
    world = World(clusters=(ClusterConfig(name="hpc", kind="slurm", login="login"),))
    can_move, (reason,) = verdict(world, world.submit(cluster="hpc", checkpoint_signal=10))
    assert (can_move, "cluster hpc" in reason) == (False, True)


def test_a_job_that_can_move_is_told_what_limits_that(world):
    pinned, signalled = world.submit(host="a"), world.submit(checkpoint_signal=10)
    world.examine(pinned, connections=(PEER,))
    assert verdict(world, pinned) == verdict(world, signalled) == (True, ())
    pin, connection = info(world, pinned).move_caveats
    assert "migrate --to" in pin and PEER in connection
    assert "--checkpoint-signal" in info(world, signalled).move_caveats[0]


@pytest.mark.parametrize("cause", ["request", "owner"])
def test_a_blocked_job_with_a_checkpoint_signal_leaves_by_that(world, cause):
    job = world.submit(checkpoint_signal=10, movable=True)
    world.examine(job, blockers=(BLOCKER,))
    world.dump_problem = BLOCKER
    assert verdict(world, job) == (True, ())
    if cause == "request":
        world.ask(MoveJob(job, migrate=True))
    else:
        world.owner("a", True)
    world.wait(60)
    assert (world.outcomes(job), world.host_of(job)) == (["checkpointed", None], "b")


def test_an_array_cannot_move_if_one_of_its_running_tasks_cannot(world):
    array = world.submit(tasks=tuple(range(1, 101)))
    world.examine(f"{array}.1")
    assert verdict(world, array) == (None, ())
    world.wait(20)
    assert verdict(world, array) == (True, ())
    first_saved_at = world.wall
    for task in (2, 3):
        world.save_periodically(f"{array}.{task}")
        world.examine(f"{array}.{task}", blockers=(BLOCKER,))
        world.wait(5)
    assert verdict(world, array) == (False, (BLOCKER,))
    assert info(world, array).last_checkpoint_at == first_saved_at
    assert "secret" not in repr(info(world, array, "bob"))


def test_other_users_learn_neither_a_jobs_files_nor_its_peers(world):
    job = world.submit()
    world.connections = (PEER,)
    world.ask(MoveJob(job, migrate=True))
    world.flow()
    world.examine(job, connections=(PEER,))
    assert PEER in info(world, job).move_caveats[0]
    assert PEER not in repr([info(world, job, reader) for reader in ("bob", "admin")])
    world.examine(job, blockers=(BLOCKER,))
    world.dump_problem = BLOCKER
    world.ask(MoveJob(job, migrate=False))
    world.flow()
    assert info(world, job).checkpoint_problem == BLOCKER
    seen = info(world, job, "bob")
    assert seen.can_move is False and seen.cannot_move_because and seen.checkpoint_problem
    assert "secret" not in repr(seen)
    assert info(world, job).attempts[-1].remarks == (CUT,)


def test_reported_lists_are_bounded(world):
    job = world.submit()
    world.connections = many = tuple(f"{n}" + "x" * 10_000 for n in range(1_000))
    world.ask(MoveJob(job, migrate=True))
    world.flow()
    world.examine(job, blockers=many, connections=many)
    run = world.core.runs[job]
    kept = (run.mobility.blockers, run.mobility.connections, run.job.images[-1].image.connections)
    for texts in (*kept, run.attempt.remarks):
        assert (len(texts), max(map(len, texts))) == (20, 2_000)
    assert run.mobility.blockers[-1] == "and 981 more"


def is_marked(world, job):
    """Whether a job like this one would now be placed as unmovable."""
    submission = world.core.state.submissions[int(job)]
    return demand_of(world.core, submission, Job(int(job), None, None, "queued")).likely_unmovable


def test_the_next_job_of_an_unmovable_kind_prefers_a_safe_host_to_a_fast_one():
    world = World({"desk": {"speed": 2.0, "cpus": 64}, "server": {"cpus": 64, "dedicated": True}})
    flat = {name: (0.0,) * len(HORIZONS_S) for name in Outlook.__struct_fields__}
    outlook = Outlook(**flat | {"p_return": (0.5,) * len(HORIZONS_S)})
    first = world.submit(command=("train", "1"))
    world.examine(first, blockers=(BLOCKER,))
    world.take_over()
    world.sample("desk", outlook)
    world.wait(30)
    similar = world.submit(command=("train", "2"))
    others = [world.submit(command=("plot",)), world.submit("bob", command=("train", "3"))]
    assert [world.host_of(id) for id in (similar, *others)] == ["server", "desk", "desk"]
    placements = [world.job(id).attempts[0].placement for id in (similar, *others)]
    assert [each.likely_unmovable for each in placements] == [True, False, False]
    assert world.processes(similar)[0].launch.movable
    state = world.core.state
    assert decode_snapshot(encode_snapshot(state)).parts == state.parts


def test_a_kind_is_cleared_only_by_a_job_that_gets_past_the_point_where_it_was_blocked(world):
    first = world.submit()
    world.wait(300)
    world.examine(first, blockers=(BLOCKER,))
    second = world.submit()
    world.wait(340)
    assert is_marked(world, second)
    world.wait(60)
    assert not is_marked(world, second)
    assert world.replay().parts == world.core.state.parts


def test_a_kind_is_cleared_by_a_job_that_was_examined_and_completed(world):
    blocked, unseen, free, probe = (world.submit() for _ in range(4))
    world.examine(blocked, blockers=(BLOCKER,))
    world.finish(unseen)
    assert is_marked(world, probe)
    world.examine(free)
    world.finish(free)
    assert not is_marked(world, probe)


def test_a_job_that_drops_its_blocker_near_its_end_does_not_clear_its_kind(world):
    job, probe = world.submit(), world.submit(hold=True)
    world.examine(job, blockers=(BLOCKER,))
    world.wait(1000)
    world.examine(job)
    world.wait(200)
    world.finish(job)
    assert is_marked(world, probe)


@pytest.mark.parametrize("found", [None, {"blockers": (BLOCKER,)}, {"connections": (PEER,)}])
def test_no_move_for_speed_begins_until_the_job_is_known_to_be_unhindered(world, found):
    world.mobility = None
    job = world.submit(cpus=2, estimate_s=90_000)
    if found:
        world.examine(job, **found)
    world.sample("a", cpu_percent=70)
    world.wait(1000)
    assert (world.job(job).last_attempt, world.images()) == (1, [])
    world.examine(job)
    world.wait(60)
    assert world.host_of(job) == "b"


@pytest.mark.parametrize("memory_mib", [None, 500], ids=["at once", "with a warm target"])
def test_a_move_for_speed_is_given_up_if_its_image_has_a_connection(world, memory_mib):
    job = world.submit(cpus=2, estimate_s=90_000, memory_mib=memory_mib)
    world.connections = (PEER,)
    world.sample("a", cpu_percent=70)
    world.wait(700)
    assert (world.job(job).last_attempt, world.job(job).checkpoint_problem) == (2, "")
    assert (world.executing(), world.starts) == ([job], [(job, "a", False)])
    assert world.core.hosts.by_name["b"].jobs == 0
    world.owner("a", True)
    world.wait(40)
    assert (world.host_of(job), world.job(job).attempts[-1].remarks) == ("b", (CUT,))


def test_a_job_whose_connection_has_closed_moves_for_speed_later(world):
    job = world.submit(cpus=2, estimate_s=90_000)
    world.connections = (PEER,)
    world.sample("a", cpu_percent=70)
    world.wait(1500)
    assert world.job(job).last_attempt == 2  # it is not paused again and again
    world.connections = ()
    world.wait(1200)
    assert world.host_of(job) == "b"


def test_remarks_stay_with_the_attempt_that_was_restored(world):
    job = world.submit()
    world.connections = (PEER,)
    world.examine(job, connections=(PEER,))
    world.ask(MoveJob(job, migrate=True))
    world.flow()
    world.connections = ()
    world.ask(MoveJob(job, migrate=True))
    world.flow()
    world.take_over()
    world.flow()
    world.finish(job)
    assert [attempt.remarks for attempt in world.job(job).attempts] == [(), (CUT,), ()]


def test_remarks_of_a_restore_from_the_queue_arrive_even_if_its_first_report_is_lost(world):
    job = world.submit()
    world.connections = (PEER,)
    world.save_periodically(job)
    world.flow()
    world.power_cut("a")
    while len(world.starts) < 2:
        assert world.now < 2000
        world.tick(5)
        world.flow(until=lambda: len(world.starts) == 2)
    world.take_over()
    assert world.job(job).attempts[-1].remarks == ()
    world.flow()
    assert world.replay().job(job).attempts[-1].remarks == (CUT,)
