"""--grid and --each-file, on the pool of one machine."""

import json

import pytest

from maxrm.client import Client, InvalidInput, JobSpec, sweep


@pytest.fixture
def here(module_embedded):
    return module_embedded


def commands(here, *words):
    plan = here.maxrm("submit", "--dry-run", "--json", *words).stdout
    return [row["command"] for row in json.loads(plan)]


def test_a_grid_has_every_combination_and_a_failed_task_shows_its_values(here):
    grid = ["--grid", "rate=0.1, 0.01", "--grid", r"model=a\,b,{rate}"]
    job = here.submit(*grid, "--", "sh", "-c", 'echo "$0 $1"; test $0 = 0.1', "{rate}", "{model}")
    waited = here.maxrm("wait", job, check=False)
    assert here.maxrm("logs", job).stdout == "0.1 a,b\n0.1 {rate}\n0.01 a,b\n0.01 {rate}\n"
    assert f"{job}.3 (rate=0.01 model=a,b) and 1 more: exit status 1" in waited.stderr
    assert here.job(f"{job}.3")["values"] == {"rate": "0.01", "model": "a,b"}
    assert "rate=0.01 model=a,b" in here.maxrm("show", f"{job}.3").stdout
    assert "rate=0.01 model=a,b" in here.maxrm("jobs", "--tasks", job).stdout
    again = here.maxrm("rerun", "--failed", job).stdout.strip()
    assert [task["values"]["rate"] for task in here.json("jobs", again)] == ["0.01"] * 2


def test_each_file_gives_each_name_as_one_word_whatever_it_holds(here):
    names = ["-n.csv", "a b;$(touch x)'\".csv", "part2.csv", "Part10.csv", "\udcff.csv"]
    (data := here.folder / "data").mkdir()
    (data / "folder.csv").mkdir()
    for name in names:
        (data / name).write_bytes(b"%d\n" % names.index(name))
    flags = ["--chdir", "data", "--each-file", "*.csv", "--output", "{stem}.out"]
    job = here.submit(*flags, "--shell", "cat {file}")
    here.maxrm("wait", job)
    assert here.maxrm("logs", job).stdout.split() == ["0", "1", "2", "3", "4"]
    assert (data / "Part10.out").read_text() == "3\n"
    assert not (data / "x").exists()


def test_tasks_that_share_a_log_through_their_values_do_not_empty_it(here):
    grid = ["--grid", "a=x,y", "--grid", "b=1,2", "--max-running", "1", "--output", "{a}.log"]
    here.maxrm("wait", here.submit(*grid, "--", "echo", "{a}{b}"))
    assert (here.folder / "x.log").read_text() == "x1\nx2\n"


def test_files_combine_with_a_grid_and_a_script_can_ask_for_both(here):
    for name in ("p.in", "q.in"):
        (here.folder / name).touch()
    (here.folder / "job.sh").write_text("#!/bin/sh\n#MAXRM --each-file *.in\n#MAXRM --grid n=1,2\n")
    found = commands(here, "job.sh", "{stem}{n}")
    assert [words[1] for words in found] == ["p1", "p2", "q1", "q2"]


def test_a_line_of_each_line_is_shown_too(here):
    job = here.submit("--hold", "--each-line", "-", "--", "echo", "{line}", input="one\ntwo\n")
    assert here.job(f"{job}.2")["values"] == {"line": "two"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--grid", "1,2"], "has no name"),
        (["--grid", "a=1,"], "has an empty value"),
        (["--grid", "a b=1"], "cannot name a value"),
        (["--grid", "task=1"], "has a meaning already"),
        (["--grid", "a=1", "--grid", "a=2"], "a is named twice"),
        (["--grid", "a=1", "--array", "1-3"], "leave out --array"),
        (
            [w for n in "abcdefgh" for w in ("--grid", f"{n}=0,1,2,3,4,5,6,7,8,9")],
            "100000000 tasks",
        ),
        (["--each-file", "*.none"], "no file matches '*.none'"),
        (["--each-file", "/bin/sh", "/bin/cat"], "put it in quotes"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_queued(here, flags, cause):
    refused = here.maxrm("submit", *flags, "--", "true", check=False)
    assert (refused.returncode > 0, refused.stdout) == (True, "")
    assert cause in refused.stderr


def test_a_value_that_the_command_does_not_use_gets_a_warning(here):
    warned = here.maxrm("submit", "--dry-run", "--grid", "rate=1,2", "--", "echo", "{rte}").stderr
    assert "the command has no {rate}" in warned


def test_python_makes_the_same_sweeps(here):
    with Client() as client:
        job = client.submit(JobSpec(command=("echo", "{n}"), hold=True, **sweep({"n": range(2)})))
        assert [task.command for task in client.jobs(job.id)] == [("echo", "0"), ("echo", "1")]
        with pytest.raises(InvalidInput, match="JSON list"):
            client.submit(JobSpec(command=("true",), parameters=("n",), lines=("[1]",)))
