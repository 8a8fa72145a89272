"""Recurring jobs and reservations of several users, in a pool with a spare."""

import contextlib
import signal
import time
from datetime import datetime
from itertools import pairwise

import pytest

from tests.end_to_end.failures.test_spares import SCHEDULER, whole
from tests.migrate.scenarios import Counter
from tests.rig import Pool, eventually

# The short job is a round trip to the host, after which that has heard of the window.
PLAN_MAINTENANCE = """
import time
from maxrm.client import Client, JobSpec, ReservationSpec

with Client() as client:
    start = int(time.time()) + 22  # JSON gives whole seconds
    spec = ReservationSpec(start_at=start, duration_s=2, hosts=("ws3",), maintenance=True)
    client.reservations.add(spec)
    job = JobSpec(command=("true",), host="ws3", time_limit_s=2, movable=False)
    client.wait(client.submit(job).id)
    print(start)
"""


@pytest.fixture(scope="module")
def pool(make_module_rig):
    hosts = {name: {"dedicated": "true", "cpus": 4} for name in ("ws1", "ws2", "ws3")}
    pool = Pool(make_module_rig(*hosts), hosts=hosts, schedulers=["ws1", "ws2"])
    pool.default_host = "ws3"
    pool.up()
    whole(pool)
    pool.join("alice")
    pool.join("bob")
    return pool


def unix(text):
    return datetime.fromisoformat(text).timestamp()


def refusal(pool, *words, user):
    done = pool.maxrm(*words, user=user, check=False)
    assert done.returncode == (125 if words[0] == "run" else 1), done
    return done.stderr


@contextlib.contextmanager
def schedulers_stopped(pool):
    stopped = [process for host in pool.rig for process in host.processes(SCHEDULER)]
    assert len(stopped) >= 2
    for process in stopped:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in stopped:
            process.kill()


def test_nobody_touches_anothers_entry_or_reservation_and_a_leaver_loses_both(pool):
    secret = {"env": {"TOKEN": "hush"}, "user": "alice"}
    entry = pool.json("cron", "add", "@yearly", "--env", "B=hush", "--", "true", **secret)["id"]
    flags = ("--name", "demo", "--host", "ws3", "--for", "1h")
    pool.maxrm("reserve", "add", *flags, user="alice")
    assert pool.json("cron", "list", user="bob") == []
    for words in (("--all",), (entry,)):
        seen = pool.maxrm("cron", "list", *words, "--json", user="bob").stdout
        assert entry in seen and "hush" not in seen
    for words in (
        ("cron", "remove", entry),
        ("cron", "edit", entry, "@daily"),
        ("reserve", "remove", "demo"),
        ("submit", "--reservation", "demo", "--", "true"),
    ):
        assert "belongs to alice" in refusal(pool, *words, user="bob")
    maintenance = ("reserve", "add", "--maintenance", "--all", "--for", "1h")
    assert "only an admin" in refusal(pool, *maintenance, user="bob")
    assert "reserved" in refusal(pool, "run", "--host", "ws3", "--", "true", user="bob")
    assert pool.maxrm("run", "--reservation=demo", "--", "hostname", user="alice").stdout == "ws3\n"
    pool.maxrm("leave", user="alice")
    assert pool.json("cron", "list", "--all") == pool.json("reserve", "list") == []


def test_every_moment_runs_exactly_once_across_a_restart_and_a_take_over(pool):
    flags = ("--missed", "all", "--overlap", "allow", "--host", "ws3", "--not-movable")
    line = 'echo "$MAXRM_CRON_DUE $(id -un)" >>fired'
    entry = pool.json("cron", "add", "*/2 * * * * *", *flags, "--shell", line, user="bob")["id"]
    log = pool.rig.home("bob") / "fired"

    def fires_again():
        since = time.time()
        eventually(
            lambda: log.exists() and any(unix(w) > since for w in log.read_text().split()[::2]),
            timeout=90,
        )

    fires_again()
    whole(pool)[0].kill(SCHEDULER)
    fires_again()
    master, spare = whole(pool)
    master.power_cut()
    fires_again()
    assert pool.json("status")["master"] == spare.name
    master.boot()
    runs = pool.json("cron", "list", entry)[0]["runs"]
    pool.maxrm("cron", "remove", entry, user="bob")
    eventually(lambda: not pool.json("jobs", user="bob"))
    words = log.read_text().split()
    fired = sorted(map(unix, words[::2]))
    assert {later - earlier for earlier, later in pairwise(fired)} == {2}
    assert set(words[1::2]) == {"bob"}
    assert [unix(run["due_at"]) for run in runs] == fired[: len(runs)]
    pool.up()


def test_a_host_is_empty_in_time_for_maintenance_with_no_scheduler_up(pool):
    whole(pool)
    movable = Counter(pool, "--host", "ws3", "--movable")
    fixed = Counter(pool, "--host", "ws3", "--not-movable")
    start = float(pool.python(PLAN_MAINTENANCE))
    with schedulers_stopped(pool):
        assert fixed.lines() and pool.rig["ws3"].processes(f"{fixed.name}.py")
        eventually(lambda: not pool.rig["ws3"].processes("counter"))
        assert time.time() < start
    eventually(lambda: fixed.starts == 2)
    assert fixed.info["attempts"][0]["outcome"] == "evicted"
    pool.maxrm("cancel", fixed.id)
    movable.goes_on()
    attempts = movable.finish()["attempts"]
    assert [attempt["outcome"] for attempt in attempts] == ["checkpointed", "completed"]
    assert unix(attempts[1]["started_at"]) >= start + 2
