"""Jobs whose folder exists on the submitter's host alone."""

import itertools
import os
import subprocess

import pytest

from tests.rig import Pool, eventually

_numbers = itertools.count()


class SubmitFolder:
    """A folder in alice's /tmp on ws1, where her commands run."""

    def __init__(self, pool):
        self.pool, self.name = pool, f"/tmp/folder{next(_numbers)}"
        pool.run("mkdir", self.name, user="alice")
        self.path = pool.rig["ws1"].path(self.name)
        self.options = {"user": "alice", "cwd": self.name}

    def maxrm(self, *words, **options):
        return self.pool.maxrm(*words, **self.options | options)

    def submit(self, *words):
        return self.pool.submit(*words, **self.options)

    def log(self, job):
        return self.maxrm("logs", job).stdout


@pytest.fixture(scope="module")
def lab(pool):
    pool.join("alice")
    return pool


@pytest.fixture
def folder(lab):
    return SubmitFolder(lab)


def staged(lab, host, pattern):
    return list(lab.rig[host].path("/var/tmp").glob(f"maxrm-*/*/staging/{pattern}"))


def test_inputs_are_taken_at_submission_and_results_wait_for_fetch(lab, folder):
    (folder.path / "in").write_text("spooled\n")
    (folder.path / "prog").write_text("#!/bin/sh\ntr a-z A-Z < in > out/big; touch junk; cat\n")
    (folder.path / "prog").chmod(0o755)
    flags = ["--stage-in", "in", "--stage-out", "out/big", "--input", "in"]
    job = folder.submit("--host", "ws2", "--hold", *flags, "--", "./prog")
    assert "has not ended" in folder.maxrm("fetch", job, check=False).stderr
    for name in ("in", "prog"):
        (folder.path / name).unlink()
    lab.rig["ws1"].kill("maxrm.scheduler")
    folder.maxrm("release", job)
    assert lab.job_in(job, "completed", "failed", user="alice")["state"] == "completed"
    assert not os.listdir(folder.path)
    assert not staged(lab, "ws2", f"scratch/{job}")
    assert folder.log(job) == "spooled\n"
    assert f"{folder.name}/out/big" in folder.maxrm("fetch", job).stdout.split()
    assert (folder.path / "out/big").read_text() == "SPOOLED\n"
    assert sorted(os.listdir(folder.path)) == [f"maxrm-{job}.err", f"maxrm-{job}.out", "out"]
    assert folder.log(job) == "spooled\n"
    assert not staged(lab, "ws1", f"trees/*/results-{job}")
    assert "fetched before" in folder.maxrm("fetch", job).stderr


def test_the_tasks_of_an_array_share_one_copy_on_a_host_and_wait_fetches(lab, folder):
    with open(folder.path / "scene", "wb") as scene:
        scene.truncate(64 * 2**20)
    for task in (1, 2, 3):
        (folder.path / f"cue{task}").write_text(f"cue {task}\n")
    flags = ["--stage-in", "scene", "--stage-in", "cue{task}", "--stage-out", "frame{task}"]
    line = "(cat cue*; stat -c %i scene) > frame{task}"
    folder.maxrm("wait", folder.submit("--host", "ws2", "--array", "1-3", *flags, "--shell", line))
    frames = [(folder.path / f"frame{task}").read_text().splitlines() for task in (1, 2, 3)]
    assert frames == [[f"cue {task}", frames[0][1]] for task in (1, 2, 3)]


def test_the_scratch_folder_follows_a_move(lab, folder):
    (folder.path / "in").write_text("given\n")
    line = """exec 3> out; cat in >&3; hostname > first; echo up
        until test -e /home/alice/moved; do sleep 0.05; done; cat first in >&3; echo down"""
    job = folder.submit(
        "--exclude", "ws1", "--stage-in", "in", "--stage-out", "out", "--shell", line
    )
    eventually(lambda: folder.log(job) == "up\n", "the job to start")
    first = lab.job(job, user="alice")["host"]
    folder.maxrm("migrate", job)
    lab.rig.write("moved", "", user="alice")
    folder.maxrm("wait", job)
    assert (folder.path / "out").read_text() == f"given\n{first}\ngiven\n"
    assert folder.log(job) == "up\ndown\n"
    assert lab.job(job, user="alice")["host"] != first
    eventually(lambda: not staged(lab, first, f"scratch/{job}"), "the old folder to go")


def test_a_result_that_was_not_made_is_named_and_the_rest_still_comes(folder):
    flags = ["--stage-out", "made", "--stage-out", "typo"]
    job = folder.submit("--host", "ws3", *flags, "--", "touch", "made")
    done = folder.maxrm("wait", job, check=False)
    assert done.returncode == 1
    assert "did not make typo" in done.stderr
    assert (folder.path / "made").exists()


def test_results_that_cannot_be_written_are_kept_for_another_try(lab, folder):
    job = folder.submit("--host", "ws3", "--stage-out", "made", "--", "touch", "made")
    lab.job_in(job, "completed", user="alice")
    assert "Permission denied" in folder.maxrm("fetch", job, "--to", "/etc", check=False).stderr
    folder.maxrm("fetch", job, "--to", "elsewhere")
    assert (folder.path / "elsewhere/made").exists()


def test_an_htcondor_job_that_saves_its_own_state_finds_it_again(lab, folder):
    (folder.path / "data").mkdir()
    (folder.path / "data/in").write_text("given\n")
    (folder.path / "prog").write_text(
        "#!/bin/sh\necho run; test -e state && exec cp state final\ncp in state; exit 85\n"
    )
    (folder.path / "job.sub").write_text(
        "executable = prog\ntransfer_input_files = data/in\ncheckpoint_exit_code = 85\n"
        "output = log\nqueue\n"
    )
    folder.maxrm("wait", folder.submit("--exclude", "ws1", "job.sub"))
    assert (folder.path / "final").read_text() == "given\n"
    assert (folder.path / "log").read_text() == "run\nrun\n"
    assert not (folder.path / "in").exists()


def test_a_full_spool_refuses_inputs_and_loses_no_results(lab, folder):
    (folder.path / "big").write_bytes(os.urandom(9_000_000))
    folder.maxrm("run", "--host", "ws3", "--stage-out", "x", "--", "touch", "x")
    (contents,) = staged(lab, "ws1", "contents")
    inside = "/" + str(contents.relative_to(lab.rig["ws1"].path("/var/tmp").parent.parent))
    inside = inside.removesuffix("/contents")
    lab.rig["ws1"].small_disk(inside)
    try:
        refused = folder.maxrm("submit", "--stage-in", "big", "--", "true", check=False)
        assert (refused.stdout, "MiB free" in refused.stderr) == ("", True)
        job = folder.submit("--host", "ws3", "--stage-out", "r", "--shell", "echo precious > r")
        reason = lab.job_in(job, "failed", "held", user="alice")["reason"]
        (kept,) = staged(lab, "ws3", "unsent/*/work/r")
        assert kept.read_text() == "precious\n"
        assert f"unsent/{job}-1" in reason
    finally:
        lab.run("umount", "-l", inside, user="root")


def test_run_stages_too(folder):
    (folder.path / "in").write_text("x")
    folder.maxrm("run", "--host", "ws2", "--stage-in", "in", "--", "cp", "in", "copy")
    assert (folder.path / "copy").read_text() == "x"


def test_a_spool_and_a_terminal_outlast_a_take_over(make_rig):
    pool = Pool(make_rig("ws1", "ws2", "ws3"), schedulers=["ws1", "ws2"]).up()
    status = eventually(lambda: (now := pool.json("status"))["spares"] and now, "a spare")
    laptop = {"on": "ws3", "cwd": "/tmp"}
    folder = pool.rig["ws3"].path("/tmp")
    (folder / "in").write_text("kept")
    job = pool.submit("--hold", "--stage-in", "in", "--", "cp", "in", "out", **laptop)
    (folder / "in").unlink()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    client = pool.spawn("maxrm", "run", "--host", "ws3", "--", "cat", **laptop, **pipes)
    client.stdin.write(b"before\n")
    assert client.stdout.readline() == b"before\n"

    pool.rig[status["master"]].power_cut()
    assert client.communicate(b"after\n", 90)[0] == b"after\n"
    assert client.returncode == 0
    pool.maxrm("edit", job, "--host", "ws3", **laptop)
    pool.maxrm("release", job, **laptop)
    pool.maxrm("wait", job, **laptop)
    assert (folder / "out").read_text() == "kept"
