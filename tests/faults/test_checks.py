import pytest

from tests.faults.checks import violations
from tests.faults.image_copies import ImageCopies

DONE = {"id": "1", "name": "a", "state": "completed", "reason": ""}
# Saved at tick 100 and second 20. At second 60 it starts from the beginning.
GOES_BACK = "x100, saving 1, saved 1 20, x101, y1"


def judge(story, *jobs, log=("1", "2"), images=None):
    """In a story, x3 is the third tick of the execution x, and X3 its last line."""

    def line(word):
        if not word[1:].isdigit():
            return word
        return f"{'end' if word[0].isupper() else 'tick'} 1 {word[0].lower()} {word[1:]} 60"

    marks = {"a": [line(word) for word in story.split(", ")]}
    return violations(marks, jobs, {"a": list(log)}, images or ImageCopies())


def test_a_restart_a_restore_and_a_refusal_are_allowed():
    assert not judge("acknowledged 1, x1, x2, X3, y1, y2, Y3, recorded 1", DONE)
    assert not judge("x1, saving 1, x2, saved 1 20, x3, x4, y2, y3, x2, z3")
    assert not judge("refused")


@pytest.mark.parametrize(
    ("story", "jobs", "problem"),
    [
        ("acknowledged 1", [], "is lost"),
        ("acknowledged 1, x1", [DONE], "did not finish"),
        ("acknowledged 1, X3", [DONE | {"state": "queued"}], "did not finish"),
        ("x1, y1, x2, Y3", [DONE], "overlapped"),
        ("X3, recorded 1, y1", [DONE], "ran after its completion"),
        ("acknowledged 1, X3", [DONE, DONE | {"id": "2"}], "made jobs"),
        ("X4", [DONE], "output is wrong"),
        (GOES_BACK, [], "image was lost"),
    ],
)
def test_each_broken_promise_is_found(story, jobs, problem):
    (found,) = judge(story, *jobs)
    assert problem in found


@pytest.mark.parametrize(
    ("deleted", "away", "is_excused"),
    [
        ({"a": 30, "b": 40}, {}, True),
        ({"a": 30}, {"b": (30, 55)}, True),
        ({"a": 30}, {}, False),
        ({"a": 30, "b": 10}, {}, False),  # before the copy was made
        ({"a": 30}, {"b": (55, 58)}, False),  # for less time than the work took
        ({"a": 30}, {"b": (0, 35)}, False),  # and back long before
    ],
)
def test_a_job_may_go_back_only_if_no_copy_is_to_be_had(deleted, away, is_excused):
    images = ImageCopies()
    for host in "ab":
        images.saw("1-image", host, 19)
    for host, at in deleted.items():
        images.deletions[host].append(at)
    for host, span in away.items():
        images.was_away(host, *span)
    assert (not judge(GOES_BACK, images=images)) == is_excused
