"""`maxrm run` and `maxrm logs` on the pool of one machine."""

import contextlib
import hashlib
import os
import signal
import subprocess
import sys
import termios

import psutil
import pytest

from maxrm.client import Client, InvalidInput, JobSpec
from tests.launch.terminal import Terminal
from tests.rig import eventually

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@pytest.fixture(scope="module")
def one(module_embedded):
    module_embedded.maxrm("run", "--", "true")
    return module_embedded


def started(one, line, **options):
    """A running `maxrm run` of a shell line, and the first line that this printed."""
    process = one.spawn("maxrm", "run", "--", "sh", "-c", line, **PIPES | options)
    return process, process.stdout.readline().decode().strip()


def test_arguments_and_binary_streams_pass_unchanged(one):
    words = [b"a b", b"it's", b'"', b"$HOME", b"*", b"", b"x\ny", b"\xff\xfe", b"--cpus"]
    line = r'printf "%s\0" "$@" >&2; cat'
    data = bytes(range(256)) * 20_000
    done = one.maxrm("run", "--", "sh", "-c", line, "sh", *words, input=data, text=False)
    assert done.stdout == data
    assert done.stderr.split(b"\0")[:-1] == words


@pytest.mark.parametrize(
    ("line", "status", "fields"),
    [
        ("exit 137", 137, (137, None)),
        ("kill -9 $$", 137, (None, 9)),
        ("exit 255", 255, (255, None)),
    ],
)
def test_it_exits_as_its_command_did_and_says_nothing(one, line, status, fields):
    done = one.maxrm("run", "--shell", line, check=False)
    assert (done.returncode, done.stderr) == (status, "")
    job = one.job("last")
    assert (job["exit_code"], job["signal"]) == fields


def test_what_cannot_start_has_a_shells_status_or_125(one):
    (one.folder / "plain").write_text("")
    for words, status, named in [
        (["--", "no-such-program"], 127, "no-such-program"),
        (["--", "./plain"], 126, "not executable"),
        (["--cpus", "99999", "--", "true"], 125, "CPU"),
        (["-X", "--", "true"], 125, "DISPLAY"),
    ]:
        done = one.maxrm("run", *words, check=False)
        assert done.returncode == status, done
        assert named.lower() in done.stderr.lower()


def test_a_job_that_is_lost_or_cancelled_is_explained(one):
    process, supervisor = started(one, "echo $PPID; exec cat", stderr=subprocess.PIPE)
    os.kill(int(supervisor), signal.SIGKILL)
    assert process.wait(60) == 125
    assert b"failed" in process.stderr.read()
    process, job = started(one, "echo $MAXRM_JOB_ID; exec cat", stderr=subprocess.PIPE)
    one.maxrm("cancel", job)
    assert process.wait(60) == 128 + signal.SIGTERM
    assert b"cancelled" in process.stderr.read()


def test_a_time_limit_is_explained(one):
    done = one.maxrm("run", "--time", "1s", "--", "sleep", "600", check=False)
    assert done.returncode == 128 + signal.SIGTERM
    assert "limit" in done.stderr


def test_50_mb_on_both_streams_at_once_wait_for_slow_readers_in_bounded_memory(one):
    line = "head -c 50000000 /dev/zero >&2 & head -c 50000000 /dev/zero; wait"
    process = one.spawn("maxrm", "run", "--shell", line, **PIPES, stderr=subprocess.PIPE)

    def blocked():
        writers = one.processes("head -c 50000000")
        written = [each.io_counters().write_chars for each in writers if each.name() == "head"]
        before, blocked.written = getattr(blocked, "written", None), written
        return len(written) == 2 and all(written) and written == before and written

    assert max(eventually(blocked, "the writers to block", interval=0.3)) < 5_000_000
    out, err = process.communicate(timeout=90)
    assert (process.returncode, len(out), len(err)) == (0, 50_000_000, 50_000_000)


def test_streams_sent_to_one_place_keep_their_order(one):
    line = "for n in $(seq 200); do echo o$n; echo e$n >&2; done"
    done = one.maxrm("run", "--shell", line, stderr=subprocess.STDOUT)
    assert done.stdout.split() == [f"{kind}{n}" for n in range(1, 201) for kind in "oe"]


def test_a_reader_that_leaves_gives_the_job_sigpipe(one):
    process, _ = started(one, "exec yes")
    process.stdout.close()
    assert process.wait(60) == 128 + signal.SIGPIPE


def test_output_that_cannot_be_written_is_a_failure(one):
    with open("/dev/full", "wb") as full:
        done = one.maxrm("run", "--", "echo", "hi", stdout=full, check=False)
    assert done.returncode == 125
    assert "No space left" in done.stderr


def test_closed_or_unwanted_input_is_empty_and_stays_unread(one):
    assert one.sh("maxrm run -- wc -c <&-") == "0"
    assert one.sh("echo kept | { maxrm run -n -- cat; sed s/^/still-/; }") == "still-kept"


def test_signals_reach_the_job(one):
    line = "trap 'echo usr1' USR1; trap 'exit 7' INT; echo up; while :; do sleep 0.05; done"
    process, _ = started(one, line, stderr=subprocess.DEVNULL)
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == b"usr1\n"
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 7


def test_suspending_the_client_suspends_the_job(one):
    process, pid = started(one, "echo $$; exec cat")
    process.send_signal(signal.SIGTSTP)
    both = psutil.Process(int(pid)), psutil.Process(process.pid)
    eventually(lambda: all(each.status() == "stopped" for each in both), "both to stop")
    process.send_signal(signal.SIGCONT)
    assert process.communicate(b"on\n", 60)[0] == b"on\n"


def test_a_terminal_has_its_size_its_keys_and_its_settings(one):
    source = """
import os, signal
size = lambda *_: os.write(1, b"%d by %d\\n" % tuple(os.get_terminal_size()))
signal.signal(signal.SIGINT, signal.SIG_DFL)
signal.signal(signal.SIGWINCH, size)
size()
os.write(1, b"got-" + os.read(0, 99))
while True: signal.pause()
"""
    words = ["maxrm", "run", "--", sys.executable, "-c", source]
    with Terminal(one, *words, size=(31, 101)) as terminal:
        terminal.expect("101 by 31\r\n")
        terminal.type("abx\x7fc\r")
        terminal.expect("got-abc\r\n")
        termios.tcsetwinsize(terminal.master, (40, 120))
        terminal.expect("120 by 40")
        terminal.type("\x03")
        assert terminal.status() == 128 + signal.SIGINT


def test_stderr_stays_apart_from_a_terminal_if_it_was_redirected(one):
    line = "test -t 1 && echo out; echo err >&2"
    with Terminal(one, "maxrm", "run", "--shell", line, stderr=subprocess.PIPE) as terminal:
        terminal.expect("out")
        assert terminal.process.stderr.read() == b"err\n"


def test_a_forced_terminal_sees_the_end_of_piped_input(one):
    done = one.maxrm("run", "-t", "--shell", "test -t 0 && wc -c", input="abc")
    assert done.stdout.strip().endswith("3")


def test_shell_has_job_control(one):
    with Terminal(one, "maxrm", "shell", env={"SHELL": "/bin/bash"}) as terminal:
        terminal.type("sh -c 'echo job-$MAXRM_CPUS; exec sleep 600'\r")
        terminal.expect("job-1")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("exec sh -c 'exit 3'\r")
        assert terminal.status() == 3


def is_called(process, name):
    with contextlib.suppress(psutil.NoSuchProcess):  # an earlier test's supervisor may just end
        return name in (process.name(), *process.cmdline())


def test_no_byte_is_lost_or_repeated_when_everything_in_between_is_killed(one):
    data = os.urandom(6_000_000)
    (one.folder / "data").write_bytes(data)
    with open(one.folder / "data", "rb") as source:
        process = one.spawn("maxrm", "run", "--", "cat", stdin=source, stdout=subprocess.PIPE)
    digest = hashlib.sha256()
    for victim in ("maxrm.launch", "maxrm-runner", "maxrm.scheduler"):
        digest.update(process.stdout.read(1_500_000))
        next(each for each in one.processes() if is_called(each, victim)).kill()
    digest.update(process.stdout.read())
    assert process.wait(60) == 0
    assert digest.digest() == hashlib.sha256(data).digest()


def test_the_api_runs_a_job_on_any_descriptors(one, tmp_path):
    with Client() as client, open(tmp_path / "out", "wb") as out:
        job = client.run(["sh", "-c", "echo hi; exit 4"], stdin=None, stdout=out.fileno())
    assert (job.exit_code, (tmp_path / "out").read_text()) == (4, "hi\n")


def test_logs_are_byte_exact_and_can_be_followed_from_before_the_start(one):
    source = """
import os, time
os.write(1, bytes(range(256)) + b"\\n"); os.write(2, b"oh")
while not os.path.exists("go"): time.sleep(0.02)
os.write(1, b"end")
"""
    job = one.submit("--hold", "--", sys.executable, "-c", source)
    assert one.maxrm("logs", job).stdout == ""
    follower = one.spawn("maxrm", "logs", "-f", job, stdout=subprocess.PIPE)
    one.maxrm("release", job)
    assert follower.stdout.read(257) == bytes(range(256)) + b"\n"
    (one.folder / "go").touch()
    assert follower.communicate(timeout=60)[0] == b"end"
    assert one.maxrm("logs", job, "--stderr").stdout == "oh"


def test_any_part_of_a_huge_log_is_read_alone(one):
    with Client() as client:
        job = client.wait(client.submit(["echo", "start"]).id)[0]
        with open(job.output, "r+b") as log:
            log.seek(2**40)
            log.write(b"the end")
        assert client.log_size(job.id) == 2**40 + 7
        assert b"".join(client.logs(job.id, offset=2**40 + 4)) == b"end"
        assert b"".join(client.logs(job.id, size=3)) == b"sta"
        os.unlink(job.output)
    assert "No such file" in one.maxrm("logs", job.id, check=False).stderr


def test_an_arrays_logs_come_task_after_task(one):
    with Client() as client:
        array = client.submit(JobSpec(command=("echo", "{task}"), tasks=(1, 2, 3))).id
        client.wait(array)
        with pytest.raises(InvalidInput, match="name one task"):
            client.log_size(array)
    assert one.maxrm("logs", array).stdout == "1\n2\n3\n"
