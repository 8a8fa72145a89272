"""`maxrm exec` and `maxrm signal`."""

import sys

import psutil
import pytest

from tests.launch.terminal import Terminal
from tests.migrate.scenarios import await_free, owner_typing, start_desktop
from tests.rig import eventually

WAITING = """
import os, signal, time
signal.signal(signal.SIGUSR1, lambda *_: print("usr1", flush=True))
open(f"/tmp/note-{os.environ['MAXRM_JOB_ID']}", "w").write("mine")
print(os.getpid(), flush=True)
def wait_here():
    while True: time.sleep(0.1)
wait_here()
"""


def waiting_job(lab, *flags):
    """Returns its id, and the pid of its Python as the job sees that. A shell is around it."""
    job = lab.submit(*flags, "--", "sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", WAITING)
    return job, eventually(lambda: lab.maxrm("logs", job).stdout.strip())


def test_a_command_has_the_jobs_surroundings_also_after_a_move(lab):
    flags = ["--env", "COLOUR=red", "--chdir", "/home/alice/.ssh", "--output", "/home/alice/out"]
    job, pid = waiting_job(lab, *flags, "--error", "/dev/null")
    lab.maxrm("migrate", job)
    line = f"echo $PWD $COLOUR $MAXRM_JOB_ID $(hostname) $(nproc) $(nice) $(ps -o comm= {pid})"
    line += f" $(cat /tmp/note-{job}); cat; echo oops >&2; exit 7"
    done = lab.maxrm("exec", job, "--", "sh", "-c", line, input="typed", check=False)
    host, python = lab.host_of(job), sys.executable.rpartition("/")[2]
    assert done.stdout == f"/home/alice/.ssh red {job} {host.name} 1 19 {python} mine\ntyped"
    assert (done.returncode, done.stderr) == (7, "oops\n")
    assert not host.path(f"/tmp/note-{job}").exists()


@pytest.mark.parametrize("flag", ["--movable", "--not-movable"])
def test_py_spy_and_gdb_see_the_job(lab, flag):
    job, pid = waiting_job(lab, flag)
    assert "wait_here" in lab.maxrm("exec", job, "--", "py-spy", "dump", "--pid", pid).stdout
    assert "#0 " in lab.maxrm("exec", job, "gdb", "-batch", "-ex", "bt", "-p", pid).stdout
    assert lab.job(job)["state"] == "running"


def test_a_debugger_with_a_breakpoint_neither_keeps_the_job_from_moving_nor_harms_it(lab):
    job, pid = waiting_job(lab)
    with Terminal(lab, "maxrm", "exec", job, "--", "gdb", "-q", "-p", pid) as terminal:
        terminal.expect("(gdb) ")
        terminal.type("break write\rcontinue\r")
        terminal.expect("Continuing")
        lab.maxrm("migrate", job)
        terminal.expect("the job had to move")
        assert terminal.status() == 125
    lab.maxrm("signal", job, "USR1")
    eventually(lambda: "usr1" in lab.maxrm("logs", job).stdout)


def test_a_shell_is_not_an_owner_outlasts_a_checkpoint_and_leaves_nothing_behind(lab):
    job, _ = waiting_job(lab)
    host = lab.host_of(job)
    with Terminal(
        lab, "maxrm", "exec", job, "--", "bash", "--norc", env={"TERM": "vt100"}
    ) as shell:
        shell.type("setsid sleep 7654 & sleep 3; echo $TERM-$((6 * 7))\r")
        shell.expect("vt100-42")
        assert host.json("owner", "status")[0]["state"] == "absent"
        lab.maxrm("checkpoint", job)
        lab.rig["ws1"].kill("maxrm.launch")
        shell.type("exit 3\r")
        assert shell.status() == 3
    assert not host.processes("sleep 7654")
    assert len(lab.job(job)["attempts"]) == 1


def test_a_shell_whose_client_slept_too_long_is_ended_and_the_client_says_so(lab):
    job, _ = waiting_job(lab)
    host = lab.host_of(job)
    with lab.started("exec", job, "--", "sh", "-c", "seq 1000; exec sleep 9876") as command:
        assert command.stdout.readline() == "1\n"
        eventually(lambda: host.processes("sleep 9876"))
        (client,) = lab.rig["ws1"].processes("maxrm exec")
        client.suspend()
        lab.sh("ss -K dport 7411", user="root", on="ws1")
        eventually(lambda: not host.processes("sleep 9876"))
        lab.maxrm("exec", job, "true")
        client.resume()
        assert command.wait(30) == 125
        assert "its end was lost while the pool was out of reach" in command.stderr.read()


def test_a_command_is_frozen_with_its_job_and_none_starts_meanwhile(lab):
    job, _ = waiting_job(lab, "--not-movable")
    host = lab.host_of(job)
    start_desktop(host)
    with owner_typing(host):  # a new desktop freezes guests too, at a moment that is not known
        lab.job_in(job, "suspended")
    await_free(lab, host.name)
    lab.job_in(job, "running")
    with lab.started("exec", job, "--", "sleep", "8765"):
        (sleeper,) = eventually(lambda: [p for p in host.processes("8765") if p.name() == "sleep"])
        with owner_typing(host):
            eventually(lambda: sleeper.status() == psutil.STATUS_STOPPED)
            for words in (["exec", job, "true"], ["signal", job, "CONT"]):
                assert "frozen" in lab.maxrm(*words, check=False).stderr
        eventually(lambda: sleeper.status() == psutil.STATUS_SLEEPING)
    eventually(lambda: not sleeper.is_running())


def test_signals_reach_the_program_within_a_script_and_every_running_task(lab):
    job, _ = waiting_job(lab)
    lab.maxrm("signal", job, "sigusr1")
    eventually(lambda: "usr1" in lab.maxrm("logs", job).stdout)
    assert lab.job(job)["state"] == "running"
    array = lab.submit("--array", "1-2", "--", "sleep", "600")
    eventually(lambda: lab.job(array)["tasks"] == {"running": 2})
    lab.maxrm("signal", array, "15")
    lab.maxrm("wait", array, check=False)
    assert [task["signal"] for task in lab.json("jobs", array)] == [15, 15]


def test_what_cannot_be_done_is_named(lab):
    job, _ = waiting_job(lab)
    held = lab.submit("--hold", "--", "true")
    for words, user, status, cause in [
        (["exec", job, "nonesuch"], "alice", 127, "nonesuch: command not found"),
        (["exec", job], "alice", 2, "name a command"),
        (["exec", held, "true"], "alice", 125, "is held, not running"),
        (["exec", job, "true"], "bob", 125, "belongs to alice"),
        (["signal", job, "TERM"], "pool", 1, "belongs to alice"),
        (["signal", job, "LOUD"], "alice", 2, "is not a signal"),
        (["attach", job], "alice", 125, "is a batch job"),
        (["forward", job, "80"], "bob", 1, "belongs to alice"),
    ]:
        refused = lab.maxrm(*words, user=user, check=False)
        assert (refused.returncode, cause in refused.stderr) == (status, True), refused


def test_a_newcomer_on_a_workstation_is_told_of_its_pool(lab):
    host = lab.rig["ws2"]
    try:
        assert "after 'maxrm join ws1'" in host.maxrm("run", "--", "true", user="owner").stderr
    finally:
        host.maxrm("down", user="owner")
