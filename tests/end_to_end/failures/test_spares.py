"""A pool that was given a spare while it ran. Each test leaves it whole, with any master."""

import re
import signal

import pytest

from tests.rig import Pool, eventually
from tests.rig.commands import PIPES, finish

SCHEDULER = "-m maxrm.scheduler"
UNTIL_TOLD = 'echo >>"$0.starts"; until [ -e "$0.go" ]; do sleep 0.2; done'
WEB_SERVER = ("python", "-m", "http.server", "8123")
FETCH = "import urllib.request as web; print(web.urlopen('http://127.0.0.1:9123').status)"
SUBMIT = """
from maxrm.client import Client, JobSpec
from maxrm.model.errors import Unavailable

try:
    print(Client(timeout_s=3).submit(JobSpec(command=("true",), hold=True)).id)
except Unavailable as error:
    print(error)
"""
WATCH = """
from maxrm.client import Client

for changes in Client().watch():
    if any(job.name == "after" and job.state == "completed" for job in changes.jobs):
        break
    print(flush=True)
"""
FILL_THE_JOURNAL = """
import time
from maxrm.client import Client, JobSpec

with Client() as client:
    for number in range(28):
        script = b"#!/bin/sh\\n#%d" % number + b"x" * 500_000
        job = client.submit(JobSpec(command=("big",), script=script, hold=True)).id
        client.cancel(job)
        print(job)
        time.sleep(0.1)  # snapshots are taken at ticks
"""


def waiting_job(pool, name):
    """It runs on the host with no scheduler of the pool file's, and counts its starts."""
    job = pool.submit("--host", "ws3", "--", "sh", "-c", UNTIL_TOLD, name)
    pool.job_in(job, "running")
    return job


def assert_ends_having_started_once(pool, job, name):
    pool.rig.write(f"{name}.go", "")
    assert len(pool.job_in(job, "completed")["attempts"]) == 1
    assert pool.sh(f"wc -l <{name}.starts") == "1"


def whole(pool):
    """The master and the spare, once they are the two that the pool file names."""

    def named():
        status = pool.json("status")
        assert sorted([status["master"], *status["spares"]]) == ["ws1", "ws2"], status
        return pool.rig[status["master"]], pool.rig[status["spares"][0]]

    return eventually(named, timeout=90)


@pytest.fixture(scope="module")
def pool(make_module_rig):
    rig = make_module_rig("ws1", "ws2", "ws3", "desk", cron=True)
    pool = Pool(rig, hosts={name: {"dedicated": "true"} for name in ("ws1", "ws2", "ws3")})
    pool.default_host = "desk"
    pool.up()
    pool.ended = pool.submit("--", "sh", "-c", "exit 3")
    pool.job_in(pool.ended, "failed")
    pool.running, pool.held = waiting_job(pool, "first"), pool.submit("--hold", "--", "true")
    pool.schedulers = ["ws1", "ws2"]
    return pool.up()


def test_adding_a_spare_keeps_the_jobs_and_says_what_is_survived(pool):
    assert "the loss of any one host is survived" in pool.up_result.stdout + pool.up_result.stderr
    assert whole(pool)[0].name == "ws1"
    assert (pool.job(pool.held)["state"], pool.job(pool.ended)["exit_code"]) == ("held", 3)
    assert_ends_having_started_once(pool, pool.running, "first")


def test_a_user_can_join_at_the_spare(pool):
    pool.maxrm("join", whole(pool)[1].name, user="alice")
    assert pool.maxrm("run", "--", "id", "-un", user="alice").stdout == "alice\n"


def test_the_power_cut_of_the_master_goes_unnoticed_by_jobs_terminals_and_watchers(pool):
    master, spare = whole(pool)
    job = waiting_job(pool, "cut")
    terminal = pool.spawn("maxrm", "run", "--host", "ws3", "--", "cat", bufsize=0, **PIPES)
    watcher = pool.spawn("python", "-c", WATCH, **PIPES)
    terminal.stdin.write(b"before\n")
    assert terminal.stdout.readline() == b"before\n"
    watcher.stdout.readline()

    master.power_cut()
    pool.job_in(pool.submit("--name", "after", "--", "true"), "completed")
    assert pool.json("status")["master"] == spare.name
    assert finish(terminal, input=b"after\n").stdout == b"after\n"
    finish(watcher)
    assert_ends_having_started_once(pool, job, "cut")
    assert pool.job(pool.ended)["exit_code"] == 3
    states = {master.name: "down", spare.name: "available", "ws3": "available"}
    eventually(lambda: pool.host_states() == states)
    assert pool.json("forecast", master.name)

    eventually(lambda: pool.json("status")["spares"] == ["ws3"], "the reserve to be a spare")
    master.boot()
    assert whole(pool) == (spare, master)


def test_a_hook_runs_once_and_a_forwarded_port_holds_through_a_take_over(pool):
    master, spare = whole(pool)
    server = pool.submit("--host", "ws3", "--on-end", "echo >>served", "--", *WEB_SERVER)
    slow_hook = "echo >>hook.starts; until [ -e hook.go ]; do sleep 0.2; done; exit 9"
    hooked = pool.submit("--array", "1-3", "--on-end", slow_hook, "--", "true")
    pool.job_in(server, "running")
    forward = pool.spawn("maxrm", "forward", server, "8123", "--local", "9123", **PIPES)
    eventually(lambda: pool.python(FETCH) == "200")
    eventually(lambda: pool.sh("cat hook.starts") == "", "the hook to begin")

    master.kill(SCHEDULER, signal.SIGKILL)
    eventually(lambda: pool.json("status")["master"] == spare.name)
    assert pool.python(FETCH) == "200"
    pool.rig.write("hook.go", "")
    assert "exited with 9" in eventually(lambda: pool.job(hooked)["hook_problem"])
    pool.maxrm("cancel", server)
    finish(forward)
    eventually(lambda: pool.sh("wc -l <served") == "1")
    assert pool.sh("wc -l <hook.starts") == "1"


def test_a_spare_that_slept_through_compaction_catches_up_by_itself(pool):
    master, spare = whole(pool)
    sleeper = spare.kill(SCHEDULER, signal.SIGSTOP)
    try:
        missed = pool.python(FILL_THE_JOURNAL).split()[0]
        eventually(lambda: spare.name not in pool.json("status")["spares"])
    finally:
        sleeper.resume()
    eventually(lambda: spare.sh("grep 'from its snapshot' /var/tmp/maxrm-*/*/scheduler.log"))
    whole(pool)
    master.kill(SCHEDULER, signal.SIGTERM)
    eventually(lambda: pool.json("status")["master"] == spare.name)
    assert pool.job(missed)["state"] == "cancelled"


def test_without_a_quorum_jobs_run_on_and_submit_says_why_it_fails(pool):
    whole(pool)
    job = waiting_job(pool, "quorum")
    stopped = [pool.rig[name].kill("bin/etcd", signal.SIGSTOP) for name in ("ws2", "ws3")]
    try:
        assert not pool.python(SUBMIT).isdigit()
        eventually(lambda: re.search("etcd has no quorum.*their lease ends", pool.python(SUBMIT)))
        pool.rig.write("quorum.go", "")
        eventually(lambda: not pool.rig["ws3"].processes("quorum"), "the job to run to its end")
    finally:
        for process in stopped:
            process.resume()
    whole(pool)
    assert_ends_having_started_once(pool, job, "quorum")


def test_every_service_can_be_restarted_in_turn_while_a_job_runs(pool):
    job = waiting_job(pool, "upgrade")
    for host in (*reversed(whole(pool)), pool.rig["ws3"]):
        for words in ("bin/etcd", SCHEDULER, "-m maxrm.monitor_master", "-m maxrm.monitor_slave"):
            old = host.kill(words, signal.SIGTERM)
            eventually(lambda: set(host.processes(words)) - {old})  # noqa: B023 - called at once
        whole(pool)
    assert_ends_having_started_once(pool, job, "upgrade")


def test_the_queue_is_whole_after_down_and_after_a_power_cut_of_every_host(pool):
    hosts = [pool.rig[name] for name in pool.hosts]
    pool.maxrm("down", "--yes")
    assert not any(host.processes("bin/etcd") for host in hosts)
    assert not [key for host in hosts for key in host.path("/var/tmp").rglob("*.pem")]
    job = pool.up().submit("--hold", "--", "true")
    for host in hosts:
        host.power_cut()
    for host in hosts:
        host.boot()
    whole(pool)
    assert [pool.job(id)["state"] for id in (pool.ended, pool.held, job)] == [
        "failed",
        "held",
        "held",
    ]
