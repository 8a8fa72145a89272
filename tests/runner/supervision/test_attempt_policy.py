"""The decisions that real tests would have to wait minutes for."""

import pytest

from maxrm.model.spec import Interactive
from maxrm.runner.supervision import attempt_policy
from maxrm.wire.messages.orders import Launch
from maxrm.wire.messages.owner import Verdict

CLAIM = Verdict("leave", "claim")


def situation(*, launch=(), **fields):
    fields = {"movable": False, "lease_until": 1e9} | fields
    return attempt_policy.AttemptConditions(
        launch=Launch(command=("x",), guest=True, **dict(launch)), **fields
    )


def test_an_unmovable_guest_is_suspended_for_as_long_as_the_owner_stays():
    frozen = situation(verdict=Verdict("freeze", "owner"), now=86_400)
    assert (attempt_policy.frozen_for(frozen), attempt_policy.must_end(frozen)) == ("owner", None)


def test_an_expired_lease_outranks_the_owner_and_rules_out_even_a_warning():
    lapsed = situation(verdict=CLAIM, lease_until=5, now=5)
    assert (attempt_policy.frozen_for(lapsed), attempt_policy.may_execute(lapsed)) == (
        "lease",
        False,
    )


def test_a_silent_slave_does_not_freeze_an_interactive_job():
    assert not attempt_policy.frozen_for(
        situation(launch={"interactive": Interactive()}, verdict=None)
    )


@pytest.mark.parametrize(
    ("movable", "now", "paused", "leaves"),
    [
        (False, 0, False, True),
        (True, 14, False, False),
        (True, 15, False, True),
        (True, 99, True, False),
    ],
)
def test_a_claim_leaves_the_scheduler_time_to_move_an_interactive_job(movable, now, paused, leaves):
    launch = {"interactive": Interactive()}
    claimed = situation(launch=launch, movable=movable, verdict=CLAIM, now=now, paused=paused)
    assert attempt_policy.wanted_away(claimed)
    assert bool(attempt_policy.must_end(claimed)) == leaves


@pytest.mark.parametrize(
    ("fields", "lead_s"),
    [
        ({}, 5),
        ({"launch": {"checkpoint_signal": 10}}, 32),
        ({"movable": True}, 15),
        ({"movable": True, "memory_mib": 10_000}, 415),
    ],
)
def test_a_job_leaves_as_long_before_a_window_as_it_needs(fields, lead_s):
    window = {"closed": ((1000, 2000),), **fields}
    assert not attempt_policy.must_end(situation(wall=1000 - lead_s - 1, **window))
    assert attempt_policy.must_end(situation(wall=1000 - lead_s, **window)).save
    assert not attempt_policy.must_end(situation(wall=2000, **window))


def test_a_job_whose_time_limit_ends_before_a_window_is_left_to_finish():
    launch = {"time_limit_s": 100}
    fits = situation(launch=launch, movable=True, ran_s=95, wall=990, closed=((1000, 2000),))
    assert not attempt_policy.must_end(fits)


@pytest.mark.parametrize("exit_code", [0, 143, -15])
def test_however_a_job_answers_a_warning_it_was_evicted_or_cancelled(exit_code):
    launch = Launch(command=("x",))
    for outcome in ("evicted", "cancelled"):
        assert (
            attempt_policy.result_of(
                launch, exit_code, attempt_policy.end_for_stop_order(outcome), False
            ).outcome
            == outcome
        )


@pytest.mark.parametrize(
    ("exit_code", "lacking", "is_the_cpus_fault"),
    [(-4, "lacks avx", True), (132, "lacks avx", True), (-4, "", False), (-11, "lacks avx", False)],
)
def test_only_sigill_on_a_lesser_cpu_is_blamed_on_the_host(exit_code, lacking, is_the_cpus_fault):
    result = attempt_policy.result_of(Launch(command=("x",)), exit_code, None, False)
    blamed = attempt_policy.for_illegal_instruction(result, lacking)
    assert (blamed and (blamed.outcome, blamed.kind)) == (
        ("evicted", "host_unfit") if is_the_cpus_fault else None
    )
