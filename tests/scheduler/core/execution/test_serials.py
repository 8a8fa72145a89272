"""Hosts derive a job's process ids from its serial, so no two fresh attempts may share one."""

from maxrm.scheduler.core.admin.backup_restore import skip_ids
from maxrm.scheduler.store.formats import decode_snapshot, encode_snapshot
from maxrm.wire.rpc.requests import MoveJob
from tests.scheduler.core.world import World


def serial_of(world, job):
    return world.processes(job)[0].launch.serial


def test_tasks_retries_and_jobs_after_a_take_over_all_get_new_serials():
    world = World()
    array = world.submit(tasks=(1, 2), retries=1)
    serials = [serial_of(world, f"{array}.{task}") for task in (1, 2)]
    world.finish(f"{array}.1", exit_code=1)
    serials.append(serial_of(world, f"{array}.1"))
    world.take_over()
    serials.append(serial_of(world, world.submit()))
    assert serials == [1, 2, 3, 4]
    assert decode_snapshot(encode_snapshot(world.core.state)).ledger.last_serial == 4


def test_an_order_that_a_new_leader_repeats_has_the_same_serial():
    world = World()
    world.submit()
    job = world.queue()
    world.flow(until=lambda: world.job(job).phase == "starting")
    world.take_over()
    world.flow()
    assert serial_of(world, job) == 2


def test_a_job_keeps_its_serial_when_it_moves():
    world = World()
    job = world.submit()
    world.submit()
    world.ask(MoveJob(job, migrate=True))
    world.flow()
    assert world.outcomes(job) == ["migrated", None]
    assert serial_of(world, job) == world.job(job).serial == 1


def test_only_a_pool_that_is_behind_its_backup_skips_serials():
    world, new = World(), World()
    world.submit(tasks=(1, 2, 3))
    backup = world.replay()
    used_since = serial_of(world, world.submit())
    for pool in (world, new):
        skip_ids(pool.core.state, backup).apply(pool.core.state)
    assert world.core.state.ledger.last_serial == used_since
    assert serial_of(new, new.submit()) > used_since + 1_000_000
