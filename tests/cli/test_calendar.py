"""Deferred and recurring jobs and reservations, on the pool of one machine."""

import time
from datetime import datetime

import pytest

from maxrm.client import Client, CronSpec, JobSpec
from tests.rig import eventually

EACH_SECOND = "* * * * * *"


@pytest.fixture(scope="module")
def pool(module_embedded):
    return module_embedded


def unix(text):
    return datetime.fromisoformat(text).timestamp()


def ended_runs(pool, entry, count=1):
    def enough():
        runs = pool.json("cron", "list", entry)[0]["runs"]
        ended = [run for run in runs if run["outcome"] in ("completed", "failed")]
        return ended if len(ended) >= count else None

    return eventually(enough)


def test_next_prints_a_moment_a_line_in_the_zone_and_starts_no_pool(embedded):
    def moments(expression, *flags, **options):
        return embedded.maxrm("cron", "next", expression, *flags, **options).stdout.splitlines()

    berlin = ("--tz", "Europe/Berlin", "--from")
    spring = moments("1 2 * * *", *berlin, "2027-03-28T01:30", "-n", "2")
    assert spring == ["2027-03-28T03:00:00+02:00", "2027-03-29T02:01:00+02:00"]
    autumn = moments("*/15 * * * *", *berlin, "2027-10-30T21:59:00Z", "-n", "110")
    assert sum(line.startswith("2027-10-31") for line in autumn) == 100
    local = moments("@daily", "--from", "2027-01-01", env={"TZ": "Asia/Tokyo"})
    assert (len(local), local[0]) == (5, "2027-01-02T00:00:00+09:00")
    assert not embedded.processes()


@pytest.mark.parametrize(
    "words, cause",
    [
        (("cron", "add", "61 * * * *", "--", "true"), "the minute"),
        (("cron", "add", "@daily"), "no command"),
        (("cron", "next", "@daily", "--tz", "Berlin"), "Europe/Berlin"),
        (("cron", "next", "@daily", "--from", "soon"), "not a moment"),
        (("reserve", "add", "--for", "1h"), "which hosts"),
        (("reserve", "add", "--all"), "how long"),
        (("reserve", "add", "--all", "--at", "+2h", "--until", "+1h"), "not after the start"),
        (("reserve", "add", "--all", "--for", "1h", "--repeat", "@daily"), "--maintenance"),
    ],
)
def test_wrong_usage_is_explained_before_any_pool_starts(embedded, words, cause):
    done = embedded.maxrm(*words, check=False)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
    assert not embedded.processes()


def test_a_deferred_job_waits_for_its_moment_even_across_a_restart(pool):
    far = pool.submit("--at", "tomorrow 06:00", "--", "true")
    moment = time.time() + 4
    soon = pool.submit("--at", datetime.fromtimestamp(moment).isoformat(), "--", "date", "+%s.%N")
    pool.processes("-m maxrm.scheduler")[0].kill()
    pool.maxrm("wait", soon)
    assert float(pool.maxrm("logs", soon).stdout) >= moment
    assert pool.job(far)["state"] == "deferred"
    pool.maxrm("edit", far, "--at", "now")
    pool.maxrm("wait", far)


def test_an_entry_runs_with_its_flags_and_environment_until_it_is_removed(pool):
    flags = ("--name", "tick", "--tz", "asia/tokyo", "--overlap", "queue")
    command = ("printenv", "WORD", "MAXRM_CRON_ID", "MAXRM_CRON_DUE")
    added = pool.maxrm("cron", "add", EACH_SECOND, *flags, "--", *command, env={"WORD": "hush"})
    entry = added.stdout.strip()
    assert "Every second (Asia/Tokyo)" in added.stderr
    first, second = ended_runs(pool, entry, 2)[:2]
    assert unix(second["due_at"]) - unix(first["due_at"]) == 1 and first["due_at"][-6:] == "+09:00"
    assert pool.maxrm("logs", first["job"]).stdout.split() == ["hush", entry, first["due_at"]]
    shown = pool.maxrm("cron", "list", "tick").stdout
    assert first["due_at"] in shown and "completed" in shown
    assert "hush" not in shown + pool.maxrm("cron", "list", "--json").stdout
    assert "At 00:00 every day (Asia/Tokyo)" in pool.maxrm("cron", "edit", "tick", "@daily").stderr
    assert pool.json("cron", "list")[0]["overlap"] == "queue"
    pool.maxrm("cron", "remove", "tick")
    assert pool.json("cron", "list") == []
    assert "no cron entry" in pool.maxrm("cron", "remove", entry, check=False).stderr


def test_no_moment_is_lost_or_repeated_when_the_scheduler_is_killed(pool):
    entry = pool.json("cron", "add", EACH_SECOND, "--overlap", "allow", "--", "true")["id"]
    before = ended_runs(pool, entry)
    pool.processes("-m maxrm.scheduler")[0].kill()
    ended_runs(pool, entry, len(before) + 3)
    due = [unix(run["due_at"]) for run in pool.json("cron", "list", entry)[0]["runs"]]
    pool.maxrm("cron", "remove", entry)
    assert due == [due[0] + second for second in range(len(due))]


def test_a_crontab_is_shown_and_then_imported_once(pool):
    text = "A=1\r\n@reboot x\r\nCRON_TZ=Asia/Tokyo\r\n0 3 29 feb * cat - >>$A.txt%a\\%b\r\n"
    (pool.folder / "tab").write_bytes(text.encode())
    [read] = pool.json("cron", "import", "tab", "--dry-run")
    assert (read["line"], read["zone"], read["stdin"]) == (4, "Asia/Tokyo", "a%b\n")
    assert pool.json("cron", "list") == []
    first, again = (pool.maxrm("cron", "import", "tab") for _ in range(2))
    assert "tab, line 2: @reboot" in first.stderr and first.stdout == again.stdout
    [entry] = pool.json("cron", "list")
    assert entry["next_at"].endswith("-02-29T03:00:00+09:00")
    pool.maxrm("cron", "remove", entry["id"])

    with Client() as client:
        job = JobSpec(command=tuple(read["command"]), env=read["env"], folder=read["folder"])
        entry = client.cron.add(CronSpec(expression=EACH_SECOND, job=job))
        ended_runs(pool, entry.id)
        client.cron.remove(entry.id)
    assert (pool.home / "1.txt").read_text().startswith("a%b\n")


def test_a_crontab_with_a_wrong_line_adds_nothing(pool):
    done = pool.maxrm("cron", "import", "-", input="@daily a\n* * * * 8 b\n", check=False)
    assert done.returncode == 1 and "stdin, line 2: the day-of-week" in done.stderr
    assert pool.json("cron", "list") == []


def test_a_reservation_is_made_used_listed_and_removed(pool):
    name = pool.maxrm("reserve", "add", "-n", "1", "--for", "1h", "--reason", "demo").stdout.strip()
    [made], [host] = pool.json("reserve", "list"), pool.json("hosts")
    assert (made["name"], made["hosts"], made["active"]) == (name, [host["name"]], True)
    assert host["state"] == "reserved" and "demo" in host["reason"]
    assert "exclusive" in pool.maxrm("reserve", "list").stdout
    assert pool.maxrm("run", "--reservation", name, "--", "echo", "in").stdout == "in\n"
    clash = pool.maxrm("reserve", "add", "--host", host["name"], "--until", "+2h", check=False)
    assert clash.returncode == 1
    assert 0 <= unix(clash.stderr.split()[-1]) - unix(made["end_at"]) <= 1
    pool.maxrm("reserve", "remove", name)
    assert (pool.json("reserve", "list"), pool.json("hosts")[0]["state"]) == ([], "available")


def test_a_job_that_does_not_fit_before_maintenance_says_why_it_waits(pool):
    flags = ("--all", "--maintenance", "--repeat", "*/30 * * * *", "--for", "1m", "--at", "+10m")
    name = pool.json("reserve", "add", *flags)["name"]
    long = pool.submit("--time", "2h", "--not-movable", "--", "true")
    pool.maxrm("wait", pool.submit("--time", "1m", "--", "true"))
    assert "reserved" in pool.maxrm("why", long).stdout
    pool.maxrm("reserve", "remove", name)
    pool.maxrm("wait", long)
