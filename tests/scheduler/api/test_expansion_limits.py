"""A job whose text would grow too large is refused, and one that got in fails by itself."""

import json
import tracemalloc
from contextlib import closing

import pytest

from maxrm.client import Client, InvalidInput, JobSpec, Refused
from maxrm.model.cron import CronSpec
from maxrm.model.jobs import Attempt
from maxrm.model.pools.config import UserLimits
from maxrm.model.spec_checks import check_spec
from maxrm.model.tasks import expansion
from maxrm.scheduler.core.state.records import AttemptPlaced, BlobStored, JobSubmitted
from maxrm.scheduler.store.formats import encode_entry
from maxrm.scheduler.store.sqlite import SqliteJournal
from maxrm.wire.rpc.calendar import AddCronEntries
from maxrm.wire.rpc.requests import ChangeJobs, SubmitJob
from tests.scheduler.core.world import World

LONG, TOO_LARGE = "x" * 500_000, "over the limit of 4194304 characters"
MANY = "{line}" * 2_000
BOMBS = {
    "one word": {"command": ("echo", MANY), "lines": ("short", LONG)},
    "many words": {"command": ("echo", *["{line}"] * 2_000), "lines": (LONG,)},
    "output": {"output": MANY, "lines": (LONG,)},
    "staging": {"stage_out": ("{line}",) * 2_000, "lines": (LONG,)},
    "no field alone": {"command": ("{line}" * 5,), "error": "{line}" * 5, "lines": (LONG,)},
    "slurm": {"dialect": "slurm", "name": LONG, "output": "%x" * 2_000},
    "slurm, twice": {"dialect": "slurm", "name": MANY, "error": "%x", "lines": (LONG,)},
    "pbs": {"dialect": "pbs", "env": {"A": LONG}, "output": "$A" * 2_000},
    "condor": {"dialect": "condor", "lines": (json.dumps({"folder": "/" + LONG * 4}),)},
}


def job(**fields):
    return JobSpec(**{"command": ("true",), "folder": "/", "environment": {}} | fields)


@pytest.mark.parametrize("fields", BOMBS.values(), ids=BOMBS)
def test_it_is_refused_without_being_built(fields):
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInput, match=TOO_LARGE):
            check_spec(job(**fields))
        assert tracemalloc.get_traced_memory()[1] < 30e6  # most would take a gigabyte
    finally:
        tracemalloc.stop()


def test_nothing_in_a_line_is_taken_for_a_placeholder():
    who = expansion.TaskIdentity(1, 7, "{task}{line}", "alice")
    spec = job(command=("{line}", "{task}{line}{task}", "{{task}}"))
    assert expansion.command_of(spec, who) == ("{task}{line}", "7{task}{line}7", "{7}")


def test_the_scheduler_refuses_it_from_any_client_and_as_a_cron_entry():
    world, bomb = World(), job(**BOMBS["slurm"])
    for request in (SubmitJob(bomb), AddCronEntries((CronSpec(expression="@daily", job=bomb),))):
        with pytest.raises(InvalidInput, match=TOO_LARGE):
            world.ask(request)


def test_an_edit_is_checked_against_the_arrays_lines(embedded):
    with embedded.current(), Client() as client:
        id = client.submit(job(lines=("short", LONG), hold=True)).id
        with pytest.raises(InvalidInput, match=TOO_LARGE):
            client.edit(id, output=MANY)
        client.edit(id, output="{task}.log")


def test_jobs_that_an_earlier_release_took_fail_alone(embedded):
    """Job 2 is as a crash left it, starting. Job 4 expands to little, but cannot be sent."""
    embedded.maxrm("wait", embedded.submit("--", "true"))
    (host,), user = embedded.json("hosts"), embedded.json("status")["user"]
    (path,) = embedded.state.glob("**/journal.sqlite")
    bomb = job(
        command=("echo", MANY), lines=(LONG * 4, "ok", LONG), tasks=(1, 2, 3), output="/dev/null"
    )
    records = [
        BlobStored("empty", b""),
        JobSubmitted(2, user, bomb, "empty", None, 1.0),
        AttemptPlaced("2.1", Attempt(number=1, host=host["name"]), leased=False),
        JobSubmitted(3, user, job(**BOMBS["pbs"]), "empty", None, 1.0),
        BlobStored("huge", bytes(65 * 2**20)),
        JobSubmitted(4, user, job(), "huge", None, 1.0),
    ]
    (scheduler,) = embedded.processes("-m maxrm.scheduler")
    scheduler.suspend()
    with closing(SqliteJournal(str(path))) as journal:
        journal.append(encode_entry(records), max(at for at, _ in journal.read(0)) + 1, 1)
    scheduler.kill()

    with embedded.current(), Client(timeout_s=60) as client:
        client.wait("2", "3", "4", client.submit(["true"]).id, timeout_s=60)
        jobs = {each.id: each for each in client.jobs("2-5")}
        assert [id for id, each in jobs.items() if each.state != "failed"] == ["2.2", "5"]
        assert all(TOO_LARGE in jobs[id].reason for id in ("2.1", "2.3", "3"))
        assert "too large to be sent" in jobs["4"].reason
        assert jobs["2.1"].command == bomb.command
        with pytest.raises(InvalidInput, match=TOO_LARGE):
            client.rerun("2")
    assert "launcher ended" not in str(embedded.logs())


def test_a_users_environments_have_a_quota_in_which_a_shared_one_counts_once():
    world = World(limits=(UserLimits(max_environments_mib=1),))

    def submit(user="alice", **fields):
        return world.submit(user, hold=True, **fields)

    for _ in range(5):
        submit(environment={"A": LONG})
    submit(environment={"B": LONG})
    for _ in range(2):
        for fields in ({"environment": {"C": LONG}}, {"env": {"C": LONG}}, {"lines": (LONG,)}):
            with pytest.raises(Refused, match="may take 1M"):
                submit(**fields)
        world.take_over()
    submit(environment={"A": LONG})
    submit("bob", environment={"C": LONG})
    world.ask(ChangeJobs("cancel", tuple(str(n) for n in world.core.state.submissions if n != 8)))
    assert world.core.state.stored_bytes.of("alice") == 0


def test_an_edit_counts_against_the_quota(embedded):
    settings = f'<state dir="{embedded.state}"/><limits max-environments="1M"/>'
    pool = f'<pool name="lab">{settings}<host hostname="localhost"/></pool>'
    (embedded.folder / "resources.xml").write_text(pool)
    embedded.maxrm("up")
    with embedded.current(), Client() as client:
        first, second, third = (client.submit(job(hold=True)).id for _ in range(3))
        client.edit(first, env={"A": LONG})
        client.edit(second, env={"A": LONG})
        with pytest.raises(Refused, match="may take 1M"):
            client.edit(third, env={"A": LONG})
        client.edit(first, env={"A": ""})
        client.edit(third, env={"A": LONG})
