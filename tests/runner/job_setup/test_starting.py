"""What a job is given, and what is reported of it."""

import json
import os
import signal
import stat
import sys

import pytest

from maxrm.wire.messages import orders


def test_arguments_arrive_unchanged(runner):
    words = [b"a b", b"it's", b'"', b"$HOME", b"*", b"", b"two\nlines", b"\xff\xfe"]
    end = runner.run("printf", r"%s\0", *map(os.fsdecode, words))
    assert (end.outcome, end.exit_code, end.signal) == ("completed", 0, None)
    assert runner.output(end.job).split(b"\0")[:-1] == words


def test_the_environment_is_exactly_the_three_layers_and_a_tmpdir(runner):
    end = runner.run(
        "/usr/bin/env",
        "-0",
        defaults={"A": "default", "B": "default"},
        environment=b"B=user\0C=user\0D=\xff=\n",
        variables={"C": "pool"},
    )
    assert sorted(runner.output(end.job).split(b"\0")[:-1]) == [
        b"A=default",
        b"B=user",
        b"C=pool",
        b"D=\xff=\n",
        f"TMPDIR={runner.state}/runner/tmp/{end.job}".encode(),
    ]


def test_the_folder_and_umask_are_the_submitters_and_the_logs_are_private(runner):
    (runner.outside / "work").mkdir()
    end = runner.run("sh", "-c", "pwd; umask", folder=f"{runner.folder}/work", umask=0o002)
    assert runner.output(end.job).decode().split() == [f"{runner.folder}/work", "0002"]
    assert stat.S_IMODE((runner.outside / f"{end.job}.out").stat().st_mode) == 0o600


def test_a_job_inherits_no_descriptor_and_no_ignored_or_blocked_signal(runner):
    end = runner.run("sh", "-c", "ls /proc/$$/fd; grep -E 'SigIgn|SigBlk' /proc/self/status")
    nothing = "0" * 16
    expected = ["0", "1", "2", "SigBlk:", nothing, "SigIgn:", nothing]
    assert runner.output(end.job).decode().split() == expected


@pytest.mark.parametrize(
    ("line", "exit_code", "number"),
    [("exit 137", 137, None), ("kill -9 $$", None, signal.SIGKILL), ("exit 255", 255, None)],
)
def test_exit_statuses_and_signals_are_told_apart(runner, line, exit_code, number):
    end = runner.run("sh", "-c", line)
    assert (end.outcome, end.exit_code, end.signal) == ("failed", exit_code, number)


@pytest.mark.parametrize(
    "script",
    [
        b"#!/bin/sh\necho $1",
        b"#! /usr/bin/env bash \r\necho ${@:1:1}",
        b"echo $1",
        f"#!{sys.executable} -I\nimport sys; print(sys.argv[1])".encode(),
    ],
)
def test_a_script_runs_with_its_arguments_and_is_then_removed(runner, script):
    end = runner.run("job.sh", "word", script=script)
    assert runner.output(end.job) == b"word\n"
    runner.roster()
    assert not list(runner.state.glob("runner/scripts/*"))


def test_a_program_without_a_shebang_is_a_shell_script_found_from_the_jobs_folder(runner):
    (runner.outside / "plain").write_text("echo plain $1")
    (runner.outside / "plain").chmod(0o755)
    assert runner.output(runner.run("./plain", "a").job) == b"plain a\n"
    assert runner.output(runner.run("plain", "b", environment=b"PATH=.").job) == b"plain b\n"


@pytest.mark.parametrize(
    ("content", "mode", "exit_code", "words"),
    [
        (None, 0, 127, "tool: no such program"),
        (b"#!/bin/sh\n", 0o644, 126, "tool is not executable"),
        (b"#!/no/such/shell\n", 0o755, 127, "/no/such/shell"),
        (b"#!/bin/sh\r\n", 0o755, 127, r"'/bin/sh\r'"),
        (b"\x7fELF\0\0\0", 0o755, 126, "Exec format error"),
    ],
)
def test_a_bad_program_is_named(runner, tmp_path, content, mode, exit_code, words):
    if content:
        (tmp_path / "tool").write_bytes(content)
        (tmp_path / "tool").chmod(mode)
    end = runner.run(str(tmp_path / "tool"))
    assert (end.outcome, end.exit_code) == ("not_started", exit_code)
    assert words in end.detail


def test_a_mistyped_command_is_named_and_makes_no_log(runner):
    end = runner.run("pyhton")
    assert (end.outcome, end.exit_code) == ("not_started", 127)
    assert "pyhton" in end.detail
    assert not (runner.outside / f"{end.job}.out").exists()


@pytest.mark.parametrize(
    "word", ["\ud800", "a\0b", "x" * 200_000], ids=["surrogate", "nul", "long"]
)
def test_an_argument_that_no_program_can_be_given_is_refused(runner, word):
    assert runner.run("echo", word).outcome == "not_started"


def test_a_missing_folder_is_named_and_not_made_for_the_logs(runner):
    folder = f"{runner.folder}/absent"
    end = runner.run("true", folder=folder, output=f"{folder}/log")
    assert (end.outcome, end.exit_code) == ("not_started", None)
    assert folder in end.detail
    assert not os.path.exists(folder)


def test_input_comes_from_its_file_and_a_missing_one_is_named(runner):
    (runner.outside / "in").write_bytes(b"\0data")
    assert runner.output(runner.run("cat", input=f"{runner.folder}/in").job) == b"\0data"
    assert runner.output(runner.run("cat").job) == b""
    end = runner.run("cat", input="/no/such/input")
    assert end.outcome == "not_started"
    assert "/no/such/input" in end.detail


def test_missing_log_folders_are_made_and_one_file_can_take_both_streams(runner):
    log = f"{runner.folder}/logs/deep/both"
    line = "echo 1; echo 2 >&2; echo 3 > /dev/stderr; echo 4"
    for append, text in [(False, "1234"), (True, "12341234"), (False, "1234")]:
        runner.run("sh", "-c", line, output=log, error=log, append=append)
        assert (runner.outside / "logs/deep/both").read_text().split() == list(text)


def test_an_output_that_cannot_be_made_is_named(runner):
    end = runner.run("true", output="/dev/null/log")
    assert end.outcome == "bad_output"
    assert "/dev/null/log" in end.detail


def test_large_binary_output_on_both_streams_is_exact_and_takes_little_memory(runner):
    data = os.urandom(2**20)
    (runner.outside / "noise").write_bytes(data)
    line = "cat $(yes noise | head -50) & cat $(yes noise | head -50) >&2; wait"
    job = runner.run("sh", "-c", line).job
    assert runner.output(job) == data * 50 == runner.output(job, "err")
    assert max(p.memory_info().rss for p in runner.own_processes("maxrm-super")) < 30 * 2**20
    for suffix in ("out", "err"):
        (runner.outside / f"{job}.{suffix}").unlink()


def test_output_through_a_process_substitution_is_complete(runner):
    end = runner.run("bash", "-c", "exec > >(cat); echo last words")
    assert runner.output(end.job) == b"last words\n"


def test_a_disk_that_fills_ends_the_job_and_a_full_one_stops_the_next(host, alice):
    host.small_disk("/mnt/small", "1m")
    end = alice.run("yes", output="/mnt/small/log")
    assert (end.outcome, end.detail) == (
        "output_full",
        "cannot write /mnt/small/log: No space left on device",
    )
    end = alice.run("echo", "unheard", output="/mnt/small/next")
    assert (end.outcome, end.exit_code) == ("output_full", 0)


def test_what_the_user_may_not_touch_is_named(alice):
    end = alice.run("true", output="/etc/log")
    assert (end.outcome, end.detail) == ("bad_output", "cannot write /etc/log: Permission denied")
    end = alice.run("true", folder="/root")
    assert (end.outcome, "/root" in end.detail) == ("not_started", True)


@pytest.mark.parametrize(("gpus", "seen"), [((2, 3), "2,3"), ((), ""), (None, "7")])
def test_a_job_sees_only_its_gpus(runner, gpus, seen):
    program = "import json, os; print(json.dumps(os.environ['CUDA_VISIBLE_DEVICES']))"
    end = runner.run(
        sys.executable, "-Sc", program, gpus=gpus, environment=b"CUDA_VISIBLE_DEVICES=7"
    )
    assert json.loads(runner.output(end.job)) == seen


def test_usage_counts_children_and_starts_afresh_for_the_next_job(runner):
    program = "import time; x = b'x' * 60 * 2**20\nwhile time.process_time() < 0.3: pass"
    end = runner.run("sh", "-c", '"$0" -Sc "$1"; true', sys.executable, program)
    assert 0.29 <= end.cpu_s <= end.ran_s + 0.05
    assert 60 <= end.peak_memory_mib < 100
    end = runner.run("true")
    assert end.cpu_s < 0.2
    assert end.peak_memory_mib < 20


def test_many_jobs_at_once_each_run_once(runner):
    jobs = [runner.start("echo", str(number)) for number in range(60)]
    for number, job in enumerate(jobs):
        runner.expect(orders.AttemptStarted, job)
        assert runner.ended(job).outcome == "completed"
        assert runner.output(job) == b"%d\n" % number
