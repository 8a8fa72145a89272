"""Listing, explaining and changing jobs, through the real command on a pool of this machine."""

import os

import pytest

from tests.rig import eventually


@pytest.fixture
def pool(module_embedded):
    yield module_embedded
    module_embedded.maxrm("cancel", "--all")


def states(pool, *jobs):
    return [job["state"] for job in pool.json("jobs", *jobs)]


def fill_the_host(pool, line="sleep 600"):
    id = pool.submit("--cpus", pool.json("hosts")[0]["cpus"], "--shell", line)
    pool.job_in(id, "running")
    return id


def test_one_cancel_works_in_every_state_and_leaves_nothing_behind(pool):
    line = "sleep 601 & setsid sleep 602 & (trap '' TERM; exec sleep 603) & (sleep 604 &); wait"
    running = fill_the_host(pool, line)
    eventually(lambda: all(pool.processes(f"sleep 60{n}")[1:] for n in range(1, 5)))
    touch = ("--", "touch", "ran")
    for flags in ([], ["--hold"], ["--at", "+1h"], ["--after", running], ["--array", "1-2"]):
        last = pool.submit(*flags, *touch)
    everything = f"{running}-{last}"
    assert states(pool)[:4] == ["running", "queued", "held", "deferred"]
    if not pool.maxrm("cancel", everything).stderr:
        assert pool.processes("sleep 60") == []
    assert pool.maxrm("wait", everything, check=False).returncode == 1
    assert states(pool, everything) == ["cancelled"] * 7
    assert pool.processes("sleep 60") == []
    assert not (pool.folder / "ran").exists()


@pytest.mark.parametrize("verb", ["cancel", "hold", "release", "show", "why", "wait", "rerun"])
def test_an_unknown_job_is_an_error(pool, verb):
    done = pool.maxrm(verb, "9999", check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "9999" in done.stderr


def test_a_held_job_can_be_edited_and_then_runs_as_edited(pool):
    id = pool.submit("--at", "+1h", "--env", "A=1", "--shell", "echo $A $B")
    pool.maxrm("hold", id)
    pool.maxrm("edit", id, "--at", "now", "--name", "new", "--time", "2h", "--env", "B=2")
    assert "9999" in pool.maxrm("edit", id, "--cpus", "9999", check=False).stderr
    job = pool.job(id)
    assert (job["state"], job["name"], job["time_limit_s"], job["cpus"]) == ("held", "new", 7200, 1)
    pool.maxrm("release", id)
    pool.maxrm("wait", id)
    assert (pool.folder / f"maxrm-{id}.out").read_text() == "1 2\n"


def test_one_task_of_an_array_can_be_cancelled(pool):
    id = pool.submit("--hold", "--array", "1-3", "--", "true")
    pool.maxrm("cancel", f"{id}.2")
    pool.maxrm("release", id)
    pool.maxrm("wait", f"{id}.1", f"{id}.3")
    assert states(pool, id) == ["completed", "cancelled", "completed"]
    assert pool.maxrm("wait", id, check=False).returncode == 1


def test_dependencies_wait_for_the_ending_that_they_name(pool):
    good = pool.submit("--hold", "--array", "1-2", "--", "touch", "made{task}")
    bad = pool.submit("--hold", "--", "false")
    ids = [
        pool.submit("--after", good, "--", "rm", "made1", "made2"),
        pool.submit("--after-any", bad, "--", "true"),
        pool.submit("--after-failure", bad, "--", "true"),
        pool.submit("--after", bad, "--", "touch", "wrongly"),
    ]
    assert good in pool.maxrm("why", ids[0]).stdout.partition(":")[2]
    pool.maxrm("release", good, bad)
    *met, unmet = pool.json("wait", *ids, check=False)
    assert [job["state"] for job in met] == ["completed"] * 3
    assert (unmet["state"] in ("cancelled", "failed"), unmet["attempts"]) == (True, [])
    assert bad in unmet["reason"]


def test_rerun_failed_runs_only_the_tasks_that_failed(pool):
    id = pool.submit("--each-line", "-", "--", "test", "-e", "{line}", input=".\nlate\n")
    pool.maxrm("wait", id, check=False)
    (pool.folder / "late").touch()
    again = pool.maxrm("rerun", "--failed", id).stdout.strip()
    assert [job["id"] for job in pool.json("wait", again)] == [f"{again}.2"]
    assert len(pool.json("wait", pool.maxrm("rerun", id).stdout.strip())) == 2


def test_why_shows_the_scores_of_a_running_job_and_the_constraint_of_a_waiting_one(pool):
    running, waiting = fill_the_host(pool), pool.submit("--", "true")
    (best,) = pool.json("why", running)["placement"]["best"]
    assert best["total"] == pytest.approx(sum(best["terms"].values()), abs=0.01)
    shown = pool.maxrm("why", running).stdout
    assert all(term.upper() in shown for term in best["terms"]) and len(best["terms"]) > 2
    why = pool.json("why", waiting)
    assert (why["state"], sum(why["placement"]["removed"].values())) == ("queued", 1)
    shown = pool.maxrm("why", waiting).stdout
    assert "0 of 1" in shown
    assert all(name in shown for name in (*why["placement"]["removed"], *why["priority"]))
    assert pool.maxrm("wait", "--timeout", "0.1s", waiting, check=False).returncode == 1


def test_a_huge_array_is_one_line_for_people(pool):
    id = pool.submit("--hold", "--array", "1-100000", "--name", "evil\x1b[2J", "--", "true")
    (row,) = [row for row in pool.maxrm("jobs").stdout.splitlines() if row.startswith(f"{id} ")]
    assert "100000 held" in row
    assert "\x1b" not in row
    assert pool.job(f"{id}.99999")["output"] == os.path.join(pool.folder, f"maxrm-{id}.99999.out")
