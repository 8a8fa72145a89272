import pytest

from maxrm.model.pools.config import PoolConfig
from maxrm.scheduler import health_probe
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.policies import BUILT_IN, load_policies
from maxrm.scheduler.spare.health_check import HealthTally


def take(round, policy="default"):
    config = PoolConfig(name="lab", hosts=(), schedulers=(), policy=policy)
    return health_probe.place_test_job(round, config, load_policies(config))


@pytest.mark.parametrize("policy", BUILT_IN)
def test_every_built_in_policy_passes_the_health_check(policy):
    assert {health_probe.find_fault(round, take(round, policy)) for round in range(8)} == {""}


def test_the_answer_to_another_round_is_wrong():
    assert health_probe.find_fault(2, take(1))


@pytest.mark.parametrize(
    ("named", "dropped"),
    [
        ("cpus", {"cpus", "free_cpus"}),
        ("memory", {"memory", "free_memory"}),
        ("os", {"os"}),
        ("tag", {"tag"}),
        ("owner", {"owner"}),
    ],
)
def test_a_core_that_overlooks_a_constraint_fails_the_health_check(monkeypatch, named, dropped):
    for rules in ("ELIGIBLE", "ROOM"):
        kept = tuple(rule for rule in getattr(constraints, rules) if rule.__name__ not in dropped)
        monkeypatch.setattr(constraints, rules, kept)
    assert f"constraint '{named}'" in health_probe.find_fault(0, take(0))


def after(results):
    """p passed, w wrong, l late, b late but busy committing."""
    tally = HealthTally()
    for result in results:
        if result in "lb":
            tally.late(committing=result == "b")
        else:
            (tally.passed if result == "p" else tally.wrong)()
    return tally.unfit


@pytest.mark.parametrize("results", ["www", "lll", "pwlw", "b" * 11])
def test_three_failures_in_a_row_make_a_master_unfit(results):
    assert after(results)


@pytest.mark.parametrize("results", ["ww", "wwpww", "llbll", "b" * 10, "bbbbbbbp" * 9])
def test_scattered_failures_and_mere_load_do_not(results):
    assert not after(results)
