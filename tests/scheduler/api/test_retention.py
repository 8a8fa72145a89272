"""Old jobs are dropped from the history only when an admin chooses, and their totals stay."""

import sqlite3
from contextlib import closing
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import astuple

from maxrm.client import Client, JobSpec, NotAllowed, NotFound, Refused
from maxrm.client.management.backup import back_up, restore
from maxrm.client.management.retention import retention, set_retention
from maxrm.scheduler.store import expiry, history_pages
from maxrm.scheduler.store.drops import store_drop
from maxrm.scheduler.store.history import History
from maxrm.wire.rpc.admin import SetRetention
from maxrm.wire.rpc.replication import FIRST_JOB, LAST_NUMBER
from maxrm.wire.rpc.requests import MoveJob
from tests.rig import Embedded, eventually
from tests.scheduler.api.test_accounting import GROUP, HOUR, Office

ZONE = "Asia/Kolkata"


@pytest.fixture
def office(tmp_path):
    """Three hours of jobs, of which one moved and one ran through midnight in ZONE."""
    world = Office(tmp_path, {"a": {"speed": 2.0}, "b": {}}, rate=1.5, groups=(GROUP,))
    world.wait(17 * HOUR, step_s=HOUR)
    moved = world.submit()
    world.wait(600)
    world.ask(MoveJob(moved, migrate=True, host="b"))
    world.flow()
    world.wait(300)
    world.finish(moved)
    for index in range(16):
        world.work(HOUR / 6, "bob" if index % 4 else "alice", host="ab"[index % 2])
    world.history.write()
    with closing(world.history):
        yield world


def drop_all(history, before=1e11):
    drops = [found[0] for found in expiry.find_drops(history, before, ZoneInfo(ZONE)) if found]
    with history.database as database:
        database.execute("BEGIN")
        for drop in drops:
            store_drop(database, drop)
    return drops


def reports(world):
    groupings = [("user",), ("host", "day"), ("account", "month"), ("user", "host", "day")]
    usages = [world.usage(*by, zone=ZONE) for by in groupings] + [
        world.usage("day", zone=ZONE, host="b")
    ]
    return [astuple(row) for usage in usages for row in (*usage.rows, usage.total)]


def same(rows):
    return [pytest.approx(row) for row in rows]


def pages(history):
    after = FIRST_JOB
    while (page := history_pages.read_page(history, after, LAST_NUMBER)).jobs:
        yield page
        after = page.jobs[-1][:2]


def test_every_report_is_the_same_after_the_jobs_are_dropped(office):
    before = reports(office)
    (drop,) = drop_all(office.history)
    assert office.history.numbers(0, LAST_NUMBER, None, 9) == []
    assert sum(total.jobs for total in drop.totals) == 17 > len(drop.totals)
    assert reports(office) == same(before)


def test_a_drop_between_two_pages_of_a_report_loses_nothing(office, monkeypatch):
    before = office.usage("user").total
    monkeypatch.setattr("maxrm.scheduler.api.handlers.usage.PAGE_S", 0)
    office.between_pages = lambda: drop_all(office.history)
    assert astuple(office.usage("user").total) == pytest.approx(astuple(before))


@pytest.mark.parametrize("drop_first", [True, False])
def test_a_history_that_gets_both_the_jobs_and_their_drop_counts_them_once(
    office, tmp_path, drop_first
):
    before, jobs = reports(office), list(pages(office.history))
    drop_all(office.history, office.history.submission(9).ended_at)
    later = list(pages(office.history))
    with closing(History(str(tmp_path / "spare"))) as spare:
        for page in (later + jobs if drop_first else jobs + later) * 2:
            history_pages.add_page(spare, page)
        assert history_pages.sums(spare, 0) == history_pages.sums(office.history, 0)
        assert (spare.was_dropped(8), spare.was_dropped(9)) == (True, False)
        office.history = spare
        assert reports(office) == same(before)


def test_an_array_stays_until_all_of_it_is_old_and_in_this_history(office):
    array = office.submit(tasks=(1, 2))
    office.finish(f"{array}.1")
    office.history.write()
    drop_all(office.history)
    assert office.history.job(int(array), 1)
    office.finish(f"{array}.2")
    office.history.write()
    office.history.database.execute("DELETE FROM jobs WHERE number = ? AND task = 1", (array,))
    assert drop_all(office.history) == []


def test_only_an_admin_sets_the_retention(office):
    with pytest.raises(NotAllowed):
        office.ask(SetRetention(60, "UTC"), "bob")


def ids(client):
    return [job.id for job in client.jobs(ended=True, fold=True)]


def stored_scripts(account):
    (path,) = account.state.glob("**/history.sqlite")
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT data FROM blobs WHERE instr(data, '#!/bin/sh') = 1"
        return {data.split()[-1].decode() for (data,) in database.execute(query)}


def script(word, **fields):
    return JobSpec(command=("s",), script=f"#!/bin/sh\necho {word}".encode(), **fields)


@pytest.fixture(scope="module")
def pruned(tmp_path_factory):
    """Jobs 1 to 3 are dropped, and 4 is held. The early backup has 3 as unfinished."""
    folder = tmp_path_factory.mktemp("backups")
    with Embedded() as account:
        account.early, account.late = folder / "early", folder / "late"
        with account.current(), Client() as client:
            client.wait(client.submit(script("gone")).id, client.submit(script("shared")).id)
            client.submit(JobSpec(command=("true",), tasks=(1, 2, 3), hold=True))
            client.submit(script("shared", hold=True))
            back_up(account.early)
            client.release("3")
            client.wait("3")
            account.total = client.usage().total

            assert retention().keep_s is None
            preview = ("admin", "history", "--keep", "1s")
            eventually(lambda: account.json(*preview)["expired_jobs"] == 5)
            account.said = account.maxrm(*preview).stdout
            assert (retention().keep_s, ids(client)) == (None, ["1", "2", "3", "4"])

            account.maxrm(*preview, "--yes")
            eventually(lambda: ids(client) == ["4"])
            set_retention(None)
            back_up(account.late)
        yield account


def test_the_command_says_what_it_will_drop_and_waits_for_a_yes(pruned):
    assert "To be dropped" in pruned.said and ": 5 (5 of " in pruned.said
    assert pruned.said.endswith("Nothing was changed; --yes applies it.\n")
    acts = [act["detail"] for act in pruned.json("admin", "audit") if act["action"] == "history"]
    assert acts == ["keep 1s", "keep forever"]


def test_a_dropped_job_is_named_as_such_wherever_it_is_asked_for(pruned):
    with pruned.current(), Client() as client:
        for ask in (
            lambda: client.job("1"),
            lambda: client.wait("3.2"),
            lambda: client.rerun("1"),
            lambda: client.submit(JobSpec(command=("true",), after=("2",))),
        ):
            with pytest.raises(NotFound, match="older than the pool's history"):
                ask()


def test_scripts_go_with_the_last_job_that_has_them(pruned):
    eventually(lambda: stored_scripts(pruned) == {"shared"})


def test_neither_a_replay_nor_an_older_backup_brings_a_dropped_job_back(pruned):
    with pruned.current(), Client() as client:
        assert restore(pruned.early).restored_jobs == 0  # the scheduler restarts, and replays
        assert ids(client) == ["4"]
        assert astuple(client.usage().total) == pytest.approx(astuple(pruned.total))


def test_a_backup_carries_the_totals_into_a_new_pool(pruned, embedded):
    with embedded.current(), Client() as client:
        restore(pruned.late)
        assert ids(client) == ["4"]
        assert astuple(client.usage().total) == pytest.approx(astuple(pruned.total))


def test_a_backup_drops_no_job_of_another_pool(pruned, embedded):
    with embedded.current(), Client() as client:
        client.wait(client.submit(["true"]).id)
        with pytest.raises(Refused, match="under a new name"):
            restore(pruned.late)
        assert ids(client) == ["1"]
