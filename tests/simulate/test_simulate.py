import gzip
import json
import subprocess
import sys

import pytest

from maxrm.client.replay.simulation import simulate
from maxrm.model.errors import InvalidInput
from tests.traces import DATA, beginning, real

HOUR = 3600


def swf(*jobs):
    """Each job is its submission time, run time, CPUs and time limit."""
    lines = [
        f"{n} {at} -1 {run} {cpus} -1 -1 {cpus} {limit} -1 1 1 1 -1 -1 -1 -1 -1"
        for n, (at, run, cpus, limit) in enumerate(jobs, 1)
    ]
    return "\n".join(["; MaxProcs: 4", *lines, ""])


def maxrm(*args):
    command = [sys.executable, "-m", "maxrm", "simulate", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.swf.gz"
    jobs = (0, 100, 3, 100), (1, 100, 4, 100), (2, 50, 1, 60), (3, -1, 1, 5), (4, 5, 9, 5)
    path.write_bytes(gzip.compress(swf(*jobs).replace("\n", "\r\n").encode("utf-8-sig")))
    return path


def test_the_figures_are_those_worked_out_by_hand(log):
    result = maxrm(log, "--policy", "fcfs", "--json")
    figures = json.loads(result.stdout)
    assert (figures["jobs"], figures["mean_wait_s"], figures["max_wait_s"]) == (3, 99, 198)
    assert figures["mean_bounded_slowdown"] == pytest.approx((1 + 1.99 + 248 / 50) / 3)
    assert figures["utilisation"] == 750 / 1000
    assert "2 jobs are left out" in result.stderr
    assert simulate(log, policy="easy").mean_wait_s == 33


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (swf((0, 1, 1, 1)) + "2 5 7\n", "line 3 has 3 fields"),
        (swf((0, "1,5", 1, 1)), "line 2, field 4: '1,5'"),
        (swf((0, "nan", 1, 1)), "line 2, field 4"),
        ("; nothing\n", "no job that ran"),
        (swf((0, 1, 1, 1)).replace("MaxProcs", "Note"), "give --cpus"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(tmp_path, text, words):
    (tmp_path / "bad").write_text(text)
    with pytest.raises(InvalidInput, match=words):
        simulate(tmp_path / "bad")


@pytest.mark.parametrize(
    ("guests", "lost_h", "frozen_h", "wait_s"),
    [("killed", 1, 0, HOUR), ("unmovable", 0, 1.5, 1.5 * HOUR), ("movable", 0, 0.25, 900)],
)
def test_an_owners_return_costs_each_kind_of_guest_what_it_should(
    tmp_path, guests, lost_h, frozen_h, wait_s
):
    (tmp_path / "log").write_text(swf((0, 3 * HOUR, 1, -1)))
    rows = [f"{10**9 + hour * HOUR},{int(hour == 1)},0" for hour in range(9)]
    (tmp_path / "desks").write_text("\n".join(["time,a,b", *rows]))
    options = {"guests": guests, "idle_s": 1800, "grace_s": 0 if guests == "killed" else 900}
    result = simulate(tmp_path / "log", presence=tmp_path / "desks", prediction=False, **options)
    owners = result.owners
    assert (owners.useful_work_h, owners.lost_work_h, owners.frozen_h) == (3, lost_h, frozen_h)
    assert (result.mean_wait_s, owners.disturbed_owners, owners.owner_returns) == (wait_s, 1, 1)


def test_one_owners_return_costs_a_wide_job_the_work_of_all_its_hosts(tmp_path):
    (tmp_path / "log").write_text(swf((0, 3 * HOUR, 1, -1)))
    rows = [f"{10**9 + hour * HOUR},{int(hour == 1)},0" for hour in range(9)]
    (tmp_path / "desks").write_text("\n".join(["time,a,b", *rows]))
    options = {"nodes": 2, "idle_s": 1800, "grace_s": 900, "prediction": False}
    result = simulate(tmp_path / "log", presence=tmp_path / "desks", **options)
    assert (result.owners.useful_work_h, result.owners.lost_work_h) == (6, 2)
    assert result.mean_wait_s == 2.5 * HOUR


def test_a_pools_own_history_is_replayed(embedded):
    array = embedded.submit("--array", "1-4", "--", "sleep", "0.2")
    embedded.maxrm("wait", array)
    runs_s = [task["attempts"][0]["ran_s"] for task in embedded.json("jobs", array)]
    result = embedded.json("simulate", "--history", "--cpus", "1")
    assert result["jobs"] == 4
    assert result["max_wait_s"] == pytest.approx(sum(runs_s[:3]))


@real
def test_on_the_kth_log_easy_matches_the_published_figures():
    easy = simulate(DATA / "KTH-SP2.swf.gz", cpus=100, policy="easy")
    assert easy.jobs == 28_481
    assert easy.mean_wait_s / 60 == pytest.approx(114, rel=0.03)
    assert easy.mean_bounded_slowdown == pytest.approx(92.6, rel=0.03)


@real
def test_the_default_beats_easy_on_the_part_of_the_kth_log_with_the_longest_waits(tmp_path):
    part = beginning("KTH-SP2.swf.gz", 6000, tmp_path / "log")
    easy, default = (simulate(part, cpus=100, policy=policy) for policy in ("easy", "default"))
    assert default.mean_bounded_slowdown <= 0.68 * easy.mean_bounded_slowdown
    assert default.max_wait_s <= 2 * easy.max_wait_s
