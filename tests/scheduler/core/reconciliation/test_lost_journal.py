"""What a new journal does about the jobs, images and epochs of a lost one."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from maxrm.model.pools.deployment import JournalOrigin
from maxrm.pool.state import journal_loss
from maxrm.pool.state.record import new_record
from maxrm.scheduler.core import events
from maxrm.scheduler.core.admin import backup_restore
from maxrm.scheduler.core.reconciliation.lost_journal import KEPT_S, apply_origin
from maxrm.scheduler.core.wiring import new_state
from maxrm.scheduler.store.formats import encode_entry
from tests.scheduler.core.world import World


def lose_journal(world):
    origin = JournalOrigin(first_number=2_000_000, begun_at=world.wall)
    deployment = SimpleNamespace(origin=origin, account="admin", config=world.config)
    world.journal = [encode_entry(apply_origin(new_state(), deployment))]
    world.take_over()
    world.handle(events.MembershipChanged("alice", "her key"))


def restore(world, backup):
    records = backup_restore.restore(world.replay(), backup, lambda id: None, world.wall)
    world.journal.append(encode_entry(records))
    world.take_over()
    world.wait(10)


@pytest.mark.parametrize("visited_first", [True, False])
def test_a_restored_job_goes_on_from_an_image_that_is_newer_than_the_backup(visited_first):
    world = World()
    job = world.submit()
    backup = world.replay()
    world.wait(100)
    lose_journal(world)
    if visited_first:
        world.wait(10)
    restore(world, backup)
    assert world.executing() == []
    world.change("release", job)
    world.wait(10)
    assert world.processes(job)[0].launch.ran_s >= 100
    world.finish(job)
    world.wait(60)
    assert not world.images()


def test_the_images_of_jobs_that_nobody_restores_go_after_thirty_days():
    world = World()
    world.submit()
    lose_journal(world)
    world.wait(100)
    assert world.images() and world.executing() == []
    world.wall_offset += KEPT_S
    world.wait(100)
    assert not world.images()


def test_a_restore_brings_back_the_users_who_have_not_joined_again():
    world = World()
    world.handle(events.MembershipChanged("bob", "his key"))
    backup = world.replay()
    lose_journal(world)
    restore(world, backup)
    assert sorted(world.core.state.ledger.keys.values()) == ["alice", "bob"]


@pytest.mark.parametrize("age_s", [-1e9, 0, 3e7])
def test_each_new_journal_begins_beyond_the_last_whatever_the_clock_says(age_s):
    record = journal_loss.with_new_journal(new_record(World().config, "admin"))
    old = replace(record.origin, begun_at=record.origin.begun_at - age_s, epoch=10**17)
    new = journal_loss.with_new_journal(replace(record, origin=old)).origin
    assert new.first_number >= old.first_number + max(age_s, 0) + 1_000_000
    assert new.epoch >= old.epoch + 1_000_000
