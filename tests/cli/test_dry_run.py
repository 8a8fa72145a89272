import json

JOB_KEYS = {
    "id", "name", "user", "command", "cpus", "memory_mib", "time_limit_s", "state", "reason",
    "host", "exit_code", "signal", "submitted_at", "started_at", "ended_at", "attempts",
}  # fmt: skip


def test_a_dry_run_lists_each_task_and_starts_no_pool(embedded):
    flags = ["--array", "1-2", "--memory", "1G", "--time", "1m", "--output", "o{task}", "--hold"]
    jobs = embedded.json("submit", "--dry-run", *flags, "--", "touch", "f{task}")
    assert [job["command"] for job in jobs] == [["touch", "f1"], ["touch", "f2"]]
    assert jobs[1].keys() >= JOB_KEYS
    assert (jobs[1]["memory_mib"], jobs[1]["time_limit_s"], jobs[1]["state"]) == (1024, 60, "held")
    assert jobs[1]["output"] == f"{embedded.folder}/o2"
    assert (embedded.processes(), list(embedded.folder.iterdir())) == ([], [])


def test_placeholders_stay_as_they_are_outside_an_array(embedded):
    (job,) = embedded.json("submit", "--dry-run", "--", "echo", "{task}", "--", "--cpus")
    assert job["command"] == ["echo", "{task}", "--", "--cpus"]


def test_a_file_is_read_unless_two_dashes_come_first(embedded):
    (embedded.folder / "job.sh").write_text("#!/bin/sh\n#SBATCH -c 3\n#SBATCH -p gpu\ntrue\n")
    done = embedded.maxrm("submit", "--dry-run", "--json", "job.sh", "--cpus", "5")
    (job,) = json.loads(done.stdout)
    assert (job["cpus"], job["command"]) == (3, ["job.sh", "--cpus", "5"])
    assert done.stderr.count("\n") == 1
    assert "job.sh, line 3: " in done.stderr
    assert embedded.json("submit", "--dry-run", "--", "./job.sh")[0]["cpus"] == 1


def test_a_script_can_come_on_stdin_and_is_shown_to_people(embedded):
    shown = embedded.maxrm(
        "submit", "--dry-run", "-", input="#PBS -l ncpus=2 -J 1-9\ntrue\n"
    ).stdout
    assert "--cpus 2" in shown
    assert "9 (1-9)" in shown


def test_a_wrong_file_fails_and_wrong_flags_are_wrong_usage(embedded):
    (embedded.folder / "mpi").write_text("#!/bin/sh\n#SBATCH --bb=4\nsrun a\n")
    cases = [(["mpi"], 1, "line 2"), (["jbo.sh"], 1, "jbo.sh"), (["--time", "5", "mpi"], 2, "5m")]
    for words, status, cause in cases:
        done = embedded.maxrm("submit", *words, check=False)
        assert (done.returncode, done.stdout) == (status, "")
        assert cause in done.stderr
    assert embedded.processes() == []
    assert embedded.maxrm("submit", "--dry-run", "--cluster", "hpc", "mpi").stderr == ""
