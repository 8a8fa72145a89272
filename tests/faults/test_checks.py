import pytest

from tests.faults.checks import violations

DONE = {"id": "1", "name": "a", "state": "completed", "reason": ""}


def judge(lines, *jobs):
    return violations({"a": lines.split(", ")}, jobs)


def test_a_restart_and_a_refusal_are_allowed():
    assert not judge("acknowledged 1, tick 1 x, end 1 x, tick 1 y, end 1 y, recorded 1", DONE)
    assert not judge("refused")


@pytest.mark.parametrize(
    ("lines", "jobs", "problem"),
    [
        ("acknowledged 1", [], "is lost"),
        ("acknowledged 1, tick 1 x", [DONE], "did not finish"),
        ("acknowledged 1, end 1 x", [DONE | {"state": "queued"}], "did not finish"),
        ("tick 1 x, tick 1 y, tick 1 x, end 1 y", [DONE], "overlapped"),
        ("end 1 x, recorded 1, tick 1 y", [DONE], "ran after its completion"),
        ("acknowledged 1, end 1 x", [DONE, DONE | {"id": "2"}], "made jobs"),
    ],
)
def test_each_broken_promise_is_found(lines, jobs, problem):
    (found,) = judge(lines, *jobs)
    assert problem in found
