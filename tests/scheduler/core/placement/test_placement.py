import pytest

from maxrm.model.errors import NotFound, Refused
from maxrm.model.hosts import Gpu
from maxrm.model.spec import Interactive
from maxrm.scheduler.core.reconciliation.endings import MOST_HOSTS_TRIED
from tests.scheduler.core.world import World


@pytest.mark.parametrize(
    "burden",
    [
        {"cpu_percent": 90},
        {"memory_percent": 80},
        {"network_mbit_s": 900, "network_free_mbit_s": 100},
        {"latency_ms": 80},
    ],
)
@pytest.mark.parametrize(("worse", "better"), ["ab", "ba"])
def test_each_kind_of_load_sends_a_job_to_the_other_host(burden, worse, better):
    world = World()
    world.sample(worse, **burden)
    assert world.host_of(world.submit()) == better


def test_the_pool_file_can_make_load_count_for_more_than_speed():
    hosts = {"fast": {"speed": 3.0}, "slow": {}}
    for weights, winner in ({}, "fast"), ({"cpu": 10}, "slow"):
        world = World(hosts, weights=weights)
        world.sample("fast", cpu_percent=40)
        assert world.host_of(world.submit()) == winner


def test_a_burst_spreads_before_any_host_has_reported_it():
    world = World({name: {"cpus": 8} for name in "abcd"})
    array = world.submit(tasks=tuple(range(8)))
    assert sorted(world.host_of(f"{array}.{task}") for task in range(8)) == sorted("abcd" * 2)


def test_the_record_says_what_each_constraint_removed_and_what_each_term_cost():
    world = World({"a": {"cpus": 1}, "b": {"arch": "aarch64"}, "c": {}, "d": {}, "e": {}})
    world.owner("c", True)
    world.sample("d", cpu_percent=50)
    placement = world.job(world.submit(cpus=2, arch="amd64")).attempts[0].placement
    assert (placement.hosts, placement.removed) == (5, {"arch": 1, "cpus": 1, "owner": 1})
    assert [(score.host, score.terms["cpu"]) for score in placement.best] == [("e", 1), ("d", 1.5)]
    assert all(score.total == pytest.approx(sum(score.terms.values())) for score in placement.best)


@pytest.mark.parametrize(
    ("needs", "words"),
    [
        ({"cpus": 64}, "64 CPUs .* the most is 8, on big"),
        ({"memory_mib": 10**6}, "the most is 32G, on big"),
        ({"min_speed": 9}, "the fastest is big, with 2"),
        ({"gpus": 2}, "2 GPUs .* the most is 1"),
        ({"gpu_memory_mib": 9000}, "the largest has 7.8G"),
        ({"os": "Solaris 7"}, "on offer: Linux Debian 12.4"),
        ({"os": "Debian 1"}, "on offer: Linux Debian 12.4"),
        ({"arch": "sparc"}, "on offer: x86_64"),
        ({"tags": ("sas",)}, "on offer: matlab"),
        ({"tags": ("MATLAB",), "cpus": 4}, "other needs has 4 CPUs .* the most is 2, on small"),
        ({"exclude": ("big", "small")}, "--exclude"),
    ],
)
def test_a_job_that_could_never_run_is_refused_with_the_best_on_offer(needs, words):
    big = {"cpus": 8, "memory_mib": 32768, "speed": 2.0, "gpus": (Gpu("T4", 8000),)}
    world = World({"small": {"tags": ("matlab",)}, "big": big})
    with pytest.raises(Refused, match=words):
        world.submit(**needs)
    assert not world.core.state.submissions


@pytest.mark.parametrize("system", ["linux", "Debian", "debian 12", "Linux Debian 12.4", "any"])
def test_an_os_is_named_with_or_without_its_release(system):
    world = World()
    assert world.job(world.submit(os=system)).phase == "running"


def test_a_mistyped_host_gets_a_suggestion():
    with pytest.raises(NotFound, match="did you mean ws01"):
        World({"ws01": {}}).submit(host="ws1")


def test_a_job_waits_for_a_suitable_host_that_is_only_down():
    world = World({"a": {}, "big": {"cpus": 8}})
    world.partition("big")
    job = world.submit(cpus=8)
    assert world.job(job).phase == "queued"
    world.heal("big")
    world.flow()
    assert world.host_of(job) == "big"


def test_each_job_gets_gpus_of_its_own():
    world = World({"a": {"cpus": 8, "gpus": (Gpu("T4", 8000),) * 3}})
    two, one, waiting, none = (world.submit(gpus=count) for count in (2, 1, 1, 0))
    devices = [world.processes(job)[0].launch.gpus for job in (two, one, none)]
    assert devices == [(0, 1), (2,), ()]
    world.finish(one)
    assert world.processes(waiting)[0].launch.gpus == (2,)


def test_an_owner_lends_only_as_much_as_they_chose():
    world = World({"a": {"cpus": 8}})
    world.sample("a", lend_cpus=3)
    world.submit(tasks=tuple(range(8)))
    assert len(world.executing()) == 3


def test_a_desktop_that_cannot_be_sensed_takes_no_batch_job():
    world = World({"a": {}})
    world.sample("a", owner="unknown")
    assert world.job(world.submit()).phase == "queued"


def test_an_interactive_job_uses_an_occupied_host_but_never_a_claimed_one():
    world = World()
    world.sample("a", owner="claimed")
    world.owner("b", True)
    assert world.host_of(world.submit(interactive=Interactive())) == "b"
    world.sample("b", owner="claimed")
    with pytest.raises(Refused, match="2 hosts claimed by the owner"):
        world.submit(interactive=Interactive())


@pytest.mark.parametrize("kind", [{}, {"interactive": Interactive()}])
def test_a_host_that_lacks_the_program_is_passed_over_until_none_is_left(kind):
    world = World()
    world.broken = {"a"}
    assert world.host_of(world.submit(**kind)) == "b"
    world.broken = {"a", "b"}
    job = world.job(world.submit(**kind))
    assert (job.phase, job.exit_code, len(job.attempts)) == ("failed", 127, 2)
    assert "no such program" in job.reason


def test_a_host_where_job_after_job_fails_to_start_is_set_aside_and_tried_again():
    world = World({"a": {"speed": 2.0}, "b": {}})
    world.broken = {"a"}
    for user in range(5):
        world.finish(world.submit(f"user{user}"))
    assert "fail to start" in world.core.hosts.by_name["a"].set_aside
    assert world.outcomes(world.submit()) == [None]
    world.broken = set()
    world.wait(70)
    assert world.host_of(world.submit()) == "a"


def test_mistyped_commands_set_no_host_aside():
    world = World()
    world.broken = {"a", "b"}
    for _ in range(10):
        world.submit()
    assert world.core.hosts.open.all()


def test_a_mistyped_command_does_not_try_every_host_of_a_large_pool():
    world = World({f"ws{n}": {} for n in range(MOST_HOSTS_TRIED + 20)})
    world.broken = set(world.facts)
    job = world.job(world.submit())
    assert (job.phase, job.exit_code, len(job.attempts)) == ("failed", 127, MOST_HOSTS_TRIED)
    assert "100 hosts were tried" in job.reason
