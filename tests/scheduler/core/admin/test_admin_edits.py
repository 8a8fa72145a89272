"""No admin's edit chooses what another user's job runs or writes."""

import pytest

from maxrm.model.cron import CronSpec
from maxrm.model.errors import NotAllowed
from maxrm.model.pools.config import QueueConfig
from maxrm.model.spec import JobSpec
from maxrm.wire.rpc.calendar import AddCronEntries, EditCronEntry
from maxrm.wire.rpc.requests import EditJob
from tests.scheduler.core.world import World

SLURM, PBS = {"dialect": "slurm", "name": "run"}, {"dialect": "pbs", "name": "run"}


@pytest.fixture
def world():
    return World(queues=(QueueConfig(name="normal"), QueueConfig(name="thesis")))


@pytest.mark.parametrize(
    ("job", "changes"),
    [
        (SLURM | {"output": "%x.txt"}, {"name": "thesis"}),
        (SLURM, {"name": "../thesis"}),
        (SLURM, {"account": "../thesis"}),
        (PBS, {"name": "thesis"}),
        (PBS | {"output": "$PBS_QUEUE.txt"}, {"queue": "thesis"}),
        (PBS | {"input": "in.${NCPUS}", "tasks": (1, 2)}, {"cpus": 2}),
        (PBS | {"error": "$PBS_WALLTIME"}, {"time_limit_s": 7.0}),
        ({"overflow": True}, {"name": "thesis"}),
        ({"overflow": True}, {"account": "theirs"}),
        ({"overflow": True}, {"tags": []}),
        ({}, {"overflow": True}),
        ({}, {"retries": 5}),
        ({"restart": False}, {"restart": True}),
        ({}, {"movable": False}),
        ({}, {"checkpoint_signal": 10}),
        ({}, {"checkpoint_every_s": 1.0}),
        ({}, {"output": "thesis.txt"}),
    ],
)
def test_only_its_user_makes_an_edit_that_decides_what_a_job_does(world, job, changes):
    id = world.submit(hold=True, **job)
    before = len(world.journal)
    with pytest.raises(NotAllowed, match="only alice may"):
        world.ask(EditJob(id, changes), "admin")
    assert len(world.journal) == before
    world.ask(EditJob(id, changes), "alice")
    assert len(world.journal) > before


@pytest.mark.parametrize(
    ("job", "changes"),
    [
        ({}, {"name": "renamed", "account": "physics"}),
        (SLURM | {"output": "%x.txt"}, {"queue": "thesis", "cpus": 2, "time_limit_s": 9.0}),
        (PBS | {"output": "$PBS_JOBNAME.txt"}, {"host": "b", "priority": 4}),
    ],
)
def test_an_admin_still_changes_how_a_job_is_scheduled(world, job, changes):
    id = world.submit(hold=True, **job)
    world.ask(EditJob(id, changes), "admin")
    spec = world.core.state.submissions[int(id)].spec
    assert {field: getattr(spec, field) for field in changes} == changes


def test_an_admin_cannot_make_a_cron_entry_run_more_often(world):
    spec = CronSpec(expression="@yearly", job=JobSpec(command=("clean",), folder="/"))
    world.ask(AddCronEntries((spec,)), "alice")
    with pytest.raises(NotAllowed, match="only alice may edit"):
        world.ask(EditCronEntry("c1", expression="* * * * *"), "admin")
