import re
import sys
from pathlib import Path

import pytest

from maxrm.model.errors import InvalidInput
from maxrm.model.forecast import HORIZONS_S, Outlook
from maxrm.model.hosts import Gpu
from maxrm.model.pools.config import OwnerConfig
from maxrm.scheduler.core.events import HostsReported
from maxrm.scheduler.core.queue.explanations import explain_waiting
from tests.scheduler.core.world import World

PAGE = Path(__file__).parents[2] / "docs" / "placement.md"


def outlook(*, back_after_s=1e9, leaves_after_s=1e9, cpu_percent=0.0):
    level = (cpu_percent,) * len(HORIZONS_S)
    steps = (
        tuple(float(h >= after) for h in HORIZONS_S) for after in (back_after_s, leaves_after_s)
    )
    return Outlook(level, level, level, level, *steps)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a module whose PACKED is the policy `packed`."""

    def install(source):
        (tmp_path / "lab_policy.py").write_text(source)
        (info := tmp_path / "lab_policy-1.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-policy\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[maxrm.policies]\npacked = lab_policy:PACKED\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("lab_policy", None)


def test_the_manuals_plug_in_is_found_by_its_entry_point(install):
    install(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1])
    world = World({"x": {"tags": ("express",)}, "a": {}, "b": {}}, policy="packed")
    jobs = [world.submit() for _ in range(2)]
    assert [world.host_of(job) for job in jobs] == ["a", "a"]
    placement = world.job(jobs[0]).attempts[0].placement
    assert (placement.removed, placement.best[0].terms["packing"]) == ({"short_only": 1}, 5)


@pytest.mark.parametrize("answer", ["1 / 0", "[1, 2, 3]", "[[1]]"])
def test_a_plug_in_that_fails_or_answers_in_the_wrong_shape_is_left_out(install, answer, caplog):
    install(
        "from maxrm.policy import Policy\n"
        f"def odd(job, hosts=None): return {answer}\n"
        "PACKED = Policy(priorities={odd: 1}, terms={odd: 1}, constraints=(odd,))\n"
    )
    world = World({"a": {}, "b": {}}, policy="packed")
    assert [world.submit(), world.submit()] == world.executing()
    assert caplog.text.count("odd failed for job 1, and is left out") == 3


@pytest.mark.parametrize(
    ("settings", "hint"), [({"policy": "esay"}, "easy"), ({"weights": {"sped": 1}}, "speed")]
)
def test_a_mistyped_name_gets_a_suggestion(settings, hint):
    with pytest.raises(InvalidInput, match=f"did you mean {hint}"):
        World(**settings)


@pytest.mark.parametrize(("policy", "order"), [("fcfs", "234"), ("sjf", "324"), ("ljf", "423")])
def test_each_policy_takes_jobs_in_its_order(policy, order):
    world = World({"a": {"cpus": 1}}, policy=policy)
    for estimate_s in (10, 200, 100, 300):
        world.submit(estimate_s=estimate_s)
    while world.executing():
        world.finish(world.executing()[0])
    assert "".join(start[0] for start in world.starts[1:]) == order


@pytest.mark.parametrize(("policy", "passing"), [("fcfs", []), ("easy", ["4"]), ("default", ["4"])])
def test_backfilling_passes_only_what_will_not_delay_the_first_in_line(policy, passing):
    world = World({"a": {"cpus": 4}}, policy=policy)
    world.submit(cpus=2, time_limit_s=1000)
    world.submit(cpus=4, time_limit_s=100)
    world.wait(100)
    world.submit(time_limit_s=950)
    world.submit(time_limit_s=850)
    assert world.executing()[1:] == passing


def test_run_time_and_memory_are_learned_from_the_users_similar_jobs():
    world = World({"a": {"speed": 2.0}})
    first = world.submit(command=("fit", "seed-1"))
    world.wait(100)
    world.finish(first, peak_memory_mib=3000)
    world.submit(cpus=2, time_limit_s=500)

    def expected_s(**fields):
        job = world.job(world.submit(**fields))
        return explain_waiting(world.core, world.core.state.submissions[job.number], job, job.id)

    assert expected_s(command=("fit", "seed-22")).expected_run_s == 200
    assert expected_s(command=("fit", "seed-22"), estimate_s=7).expected_run_s == 7
    assert expected_s(command=("plot",)).expected_run_s is None
    others = expected_s(command=("fit", "seed-2"), user="bob")
    assert (others.expected_run_s, others.expected_start_at) == (None, world.wall + 250)


def test_learned_memory_keeps_jobs_apart():
    world = World({"a": {}})
    world.finish(world.submit(), peak_memory_mib=3000)
    world.submit(tasks=(1, 2))
    assert len(world.executing()) == 1


def test_long_and_unmovable_jobs_go_where_the_owner_will_stay_away():
    world = World({"fast": {"speed": 3.0, "cpus": 64}, "quiet": {"cpus": 64}})
    world.sample("fast", outlook(back_after_s=3600))
    world.sample("quiet", outlook())
    assert world.host_of(world.submit(estimate_s=600, movable=False)) == "fast"
    assert world.host_of(world.submit(estimate_s=36_000, movable=False)) == "quiet"
    assert world.host_of(world.submit(estimate_s=36_000)) == "fast"


def test_a_host_that_is_about_to_be_busy_is_avoided():
    world = World()
    world.sample("a", outlook(cpu_percent=80))
    assert world.host_of(world.submit()) == "b"


@pytest.mark.parametrize(("leaves_after_s", "host"), [(60, "a"), (7200, "b")])
def test_a_big_job_waits_out_a_short_stay_and_moves_for_a_long_one(leaves_after_s, host):
    world = World({"a": {"speed": 1.2}, "b": {}}, owner=OwnerConfig(grace_s=10))
    job = world.submit()
    world.core.runs[job].peak_memory_mib = 3000
    world.sample("a", outlook(leaves_after_s=leaves_after_s))
    world.owner("a", True)
    world.wait(60)
    assert world.host_of(job) == host


def test_a_job_that_a_return_would_kill_waits_for_a_better_hour():
    world = World({"a": {"gpus": (Gpu("T4", 8000),)}})
    world.sample("a", outlook(back_after_s=3600))
    world.handle(HostsReported([], knows_rhythm=True))
    long, short = world.submit(gpus=1, estimate_s=8000), world.submit(gpus=1, estimate_s=60)
    assert world.executing() == [short]
    world.finish(short)
    assert not world.executing()
    world.sample("a", outlook())
    world.wait(5)
    assert world.executing() == [long]
