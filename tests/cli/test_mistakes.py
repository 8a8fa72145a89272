"""Wrong input and hostile surroundings: a line or two with the cause, and the right status."""

import os
import subprocess
import sys

import pytest

from maxrm.cli.pool_output import format_hosts
from maxrm.cli.submit_warnings import likely_mistakes
from maxrm.client import JobSpec


@pytest.fixture
def pool(module_embedded):
    return module_embedded


def shell(pool, line):
    done = pool.run("sh", "-c", line, check=False)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("line", ["maxrm jobs", "maxrm submit -- true", "maxrm --help"])
def test_a_full_disk_at_stdout_is_one_line_and_a_failure(pool, line):
    complaint = "maxrm: cannot write to standard output: No space left on device\n"
    assert shell(pool, f"{line} >/dev/full") == (1, "", complaint)


@pytest.mark.parametrize("line", ["maxrm jobs", "maxrm submit -- true", "maxrm run -- echo hi"])
def test_a_closed_stdout_does_no_harm(pool, line):
    assert shell(pool, f"{line} >&-") == (0, "", "")


@pytest.mark.parametrize("stderr", ["2>&-", "2>/dev/full"])
def test_a_lost_stderr_changes_neither_stdout_nor_the_status(pool, stderr):
    status, out, _ = shell(pool, f"maxrm submit --hold -- no-such-program {stderr}")
    assert (status, pool.job(out.strip())["state"]) == (0, "held")
    assert shell(pool, f"maxrm show 9999 {stderr}") == (1, "", "")


def test_a_closed_stdin_is_an_empty_one(pool):
    status, out, err = shell(pool, "maxrm submit --each-line - -- echo <&-")
    assert (status, out, "has no lines" in err) == (1, "", True)
    assert shell(pool, "maxrm run -- cat <&-") == (0, "", "")


def test_a_reader_that_has_left_ends_the_command_quietly(pool):
    reader, writer = os.pipe()
    os.close(reader)
    done = pool.maxrm("jobs", stdout=writer, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_slow_reader_of_a_non_blocking_pipe_gets_every_byte(pool):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    words = ("submit", "--dry-run", "--json", "--array", "1-2000", "--", "true")
    process = pool.spawn("maxrm", *words, stdout=writer)
    os.close(writer)
    counted = subprocess.run(["dd", "bs=64", "status=none"], stdin=reader, capture_output=True)
    os.close(reader)
    assert (process.wait(), counted.stdout.count(b'"task"')) == (0, 2000)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("maxrm squeue", "did you mean jobs?"),
        ("maxrm help", "did you mean --help?"),
        ("maxrm sumbit", "did you mean submit?"),
        ("maxrm run --array 1-3 -- true", "--array is for batch jobs; use 'maxrm submit'"),
        ("maxrm run --hold -- true", "--hold is for batch jobs"),
        ("maxrm edit 1 --after 2", "--after cannot be changed"),
        ("maxrm submit --time 0s -- true", "--time: time limit must be more than zero"),
        ("maxrm submit --memory 0M -- true", "--memory: memory must be more than zero"),
        ("maxrm submit --at 9999-12-31 -- true", "--at: the moment must lie between"),
        ("maxrm submit --input a --output ./a -- sort", "would destroy it"),
        ("maxrm run --input a --error a -- sort", "would destroy it"),
        ("maxrm submit --checkpoint-signal KILL -- true", "no program can catch"),
    ],
)
def test_wrong_usage_names_the_way_out(pool, line, words):
    status, out, err = shell(pool, line)
    assert (status, out, err.count("\n")) == (2, "", 2)
    assert words in err


@pytest.mark.parametrize("words", ["submit -- true", "edit 1 --chdir results"])
def test_a_deleted_folder_is_named(pool, words):
    status, _, err = shell(pool, f"mkdir gone; cd gone; rmdir ../gone; maxrm {words}")
    assert (status, err) == (1, "maxrm: the current folder no longer exists; cd to one\n")


@pytest.mark.parametrize(
    ("command", "fields", "words"),
    [
        ("true", {"tasks": (1, 2), "output": "out", "append": True, "error": "/dev/null"}, None),
        ("true", {"lines": ("a", "b"), "output": "{line}"}, None),
        ("./{line}", {"tasks": (1, 2)}, "only with --each-line"),
        ("true", {"tasks": (1, 2), "env": {"SEED": "{task}"}}, "MAXRM_TASK_ID"),
        ("true", {"input": "/dev/fd/63"}, "does not lead here"),
        ("ls | wc", {}, "use --shell"),
        ("passwd-", {"folder": "/nowhere"}, "needs a host that has it"),
        ("group", {"folder": "/etc"}, "write ./group"),
    ],
)
def test_a_likely_slip_gets_one_warning(command, fields, words):
    slips = list(likely_mistakes(JobSpec(command=(command,), **fields)))
    assert [words in slip for slip in slips] == ([True] if words else [])


def test_run_takes_files_for_its_streams(pool):
    (pool.folder / "sub").mkdir()
    (pool.folder / "sub/in").write_text("text\n")
    (pool.folder / "sub/log").write_text("a longer text from before\n")
    flags = "--chdir sub --input in --output log --error log"
    assert shell(pool, f"maxrm run {flags} --shell 'cat; echo oops >&2'") == (0, "", "")
    pool.maxrm("run", "--output", "sub/log", "--append", "--", "echo", "more")
    assert (pool.folder / "sub/log").read_text() == "text\noops\nmore\n"
    status, _, err = shell(pool, "maxrm run --input nothing -- cat")
    assert (status, err) == (125, "maxrm: cannot read nothing: No such file or directory\n")


def test_a_wait_that_times_out_says_what_it_waits_for(pool):
    id = pool.submit("--hold", "--", "true")
    status, _, err = shell(pool, f"maxrm wait --timeout 0.1s {id}")
    assert (status, err.count("\n")) == (1, 1)
    assert f"job {id} is still held after 0.1s" in err


def test_a_fault_of_its_own_is_one_line_unless_asked(pool):
    faulty = "import maxrm.client, maxrm.cli.main as m; maxrm.client.Client = None; m.main()"
    words = (sys.executable, "-c", faulty, "run", "--", "true")
    done = pool.run(*words, env={"MAXRM_DEBUG": ""}, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (125, 1)
    assert "TypeError" in done.stderr
    assert "Traceback" in pool.run(*words, env={"MAXRM_DEBUG": "1"}, check=False).stderr


def test_help_gives_every_verb_its_whole_sentence(pool):
    text = pool.maxrm("--help").stdout
    assert "Run jobs:\n  run " in text
    for group in ([], ["admin"], ["cron"], ["owner"], ["reserve"]):
        assert "...\n" not in pool.maxrm(*group, "--help").stdout.partition("\n")[2]


def test_long_lists_of_hosts_are_given_as_ranges():
    assert format_hosts(["ws1", "ws2", "ws3"]) == "ws1, ws2, ws3"
    hosts = ["big", *(f"ws{n:02}" for n in (*range(1, 41), 42, 43)), "n8", "n9", "n10", "n11"]
    assert format_hosts(hosts) == "big, ws[01-40], ws42, ws43, n[8-11]"


def test_an_empty_listing_points_to_the_history_only_on_a_terminal(pool):
    words = ["maxrm", "jobs", "--user", "no-one"]
    assert "maxrm jobs --all" in pool.python(f"import pty; pty.spawn({words})")
    assert pool.run(*words).stderr == ""
