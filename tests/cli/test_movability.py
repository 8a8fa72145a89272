"""What `jobs`, `show`, `why` and `migrate` print about a job's moves."""

import json
import time
from unittest import mock

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from maxrm.cli.verbs import jobs, migrate, show, why
from maxrm.client import Attempt, Explanation, JobInfo
from maxrm.model.jobs import Placement

CUT = "its connection to 192.0.2.7:8931 was cut"
JOB = JobInfo(
    id="17", name="sim", user="alice", command=("sim",), cpus=1, memory_mib=None,
    time_limit_s=None, state="running", submitted_at=0, host="b",
)  # fmt: skip


@pytest.fixture
def pool(module_embedded):
    yield module_embedded
    module_embedded.maxrm("cancel", "--all")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "the pool has only one host"),
        (["--not-movable"], "it was submitted with --not-movable"),
    ],
)
def test_a_running_job_says_at_once_why_it_cannot_move(pool, flags, words):
    id = pool.submit(*flags, "--", "sleep", "600")
    job = pool.job_in(id, "running")
    assert (job["can_move"], job["last_checkpoint_at"]) == (False, None)
    reason = job["cannot_move_because"][0]
    assert reason.startswith(words)
    assert f"cannot move: {reason}" in pool.maxrm("jobs").stdout
    shown = " ".join(pool.maxrm("show", id).stdout.split())
    assert f"Can move: no Why not: {reason}" in shown
    assert reason in pool.maxrm("checkpoint", id, check=False).stderr
    pool.maxrm("cancel", id)
    job = pool.job_in(id, "cancelled")
    assert (job["can_move"], job["cannot_move_because"]) == (None, [])


def test_an_array_in_one_line_says_why_its_tasks_cannot_move(pool):
    id = pool.submit("--array", "1-200", "--not-movable", "--", "sleep", "600")
    pool.job_in(f"{id}.1", "running")
    _, line = pool.maxrm("jobs").stdout.splitlines()
    assert "cannot move: it was submitted with --not-movable" in line


def printed(verb, *words, **answers):
    """Run a verb whose client gives these answers."""
    with mock.patch.object(verb, "Client") as opened:
        for method, answer in answers.items():
            getattr(opened.return_value.__enter__.return_value, method).return_value = answer
        return CliRunner().invoke(verb.command, words, catch_exceptions=False)


def test_the_table_gives_the_age_of_the_image_and_the_first_of_several_reasons():
    job = replace(
        JOB,
        can_move=False,
        cannot_move_because=("one", "two"),
        last_checkpoint_at=time.time() - 7200,
    )
    line = printed(jobs, "17", jobs=[job]).stdout.splitlines()[1]
    assert " ".join(line.split()).endswith(
        "no 2h ago cannot move: one (and 1 more: 'maxrm show 17')"
    )
    shown = " ".join(printed(show, "17", job=job).stdout.split())
    assert "Why not: one two Checkpoint:" in shown and shown.endswith("(2h ago)")


def test_show_prints_the_remarks_of_an_ended_job_as_plain_text_and_as_json():
    attempt = Attempt(number=2, host="b", remarks=(CUT, "\x1b[2J"))
    job = replace(JOB, state="completed", attempts=(attempt,))
    assert printed(show, "17", job=job).stdout.endswith(f"Attempt 2: {CUT}\nAttempt 2: \\x1b[2J\n")
    shown = json.loads(printed(show, "--json", "17", job=job).stdout)
    assert shown["attempts"][0]["remarks"] == [CUT, "\x1b[2J"]


def test_migrate_prints_only_the_remarks_of_this_move_on_stderr():
    before = replace(JOB, attempts=(Attempt(number=2, host="a", remarks=("old",)),))
    after = replace(JOB, attempts=(*before.attempts, Attempt(number=3, host="b", remarks=(CUT,))))
    done = printed(migrate, "17", job=before, migrate=after)
    assert (done.stdout, done.stderr) == ("job 17 is now on b\n", f"maxrm: job 17: {CUT}\n")


@pytest.mark.parametrize("marked", [False, True])
def test_why_says_when_a_job_is_not_expected_to_move(marked):
    found = Explanation(
        job="17", state="queued", summary="", placement=Placement(1, {}, (), marked)
    )
    assert ("Expected to move: no" in printed(why, "17", why=found).stdout) == marked


def test_a_detached_job_can_be_the_command_that_starts_the_pool(embedded):
    id = embedded.maxrm("run", "--detach", "--", "sleep", "600").stdout.strip()
    assert embedded.job(id)["state"] == "running"
