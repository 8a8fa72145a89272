"""Decides whether a pool's journal is lost, and where the next one must begin."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from maxrm.model.pools.deployment import JournalOrigin
from maxrm.pool.state.record import Record, seed_host_of
from maxrm.pool.state.state_folders import JournalPresence

# Nothing may be left that knows the last job id, so the next journal begins beyond what a pool can
# have used: one id for each second of the lost journal's life, and a million more at least.
_ID_STEP = 1_000_000
_EPOCH_STEP = 1_000_000
_BEFORE_ANY_POOL = 1_767_225_600.0  # the start of 2026, for a journal whose age is not known

RESTORE = "bring back the last backup with 'maxrm admin restore FILE'"


def looks_lost(record: Record, holdings: Mapping[str, JournalPresence]) -> bool:
    """Whether the hosts' answers prove that the journal is gone. An absent host may have it.

    An etcd of the site's own cannot be judged in this way.
    """
    seed = holdings.get(seed_host_of(record))
    if record.needs_journal or (seed and seed.journal):
        return False
    if record.etcd is None:
        return seed is not None
    members = record.etcd.shared.members
    blank = [host for host in members if host in holdings and not holdings[host].etcd_data]
    return bool(blank) and len(members) - len(blank) <= len(members) // 2


def with_new_journal(record: Record) -> Record:
    """The record of the same pool, with a journal that repeats no job id and no epoch."""
    old, now = record.origin, time.time()
    age_s = max(now - (old.begun_at or _BEFORE_ANY_POOL), 0)
    origin = JournalOrigin(
        first_number=(int(old.first_number + age_s) // _ID_STEP + 2) * _ID_STEP,
        # The clock also passes the epoch of any backup that was restored from another pool.
        epoch=max(old.epoch + _EPOCH_STEP, int(now * 1e6)),
        begun_at=now,
    )
    return replace(record, origin=origin, needs_journal=True, etcd=None)


def what_happened(record: Record) -> str:
    """What to tell the admin when the record's journal has just replaced a lost one."""
    users = "" if record.address.embedded else ", or have each user run 'maxrm join' again"
    return (
        f"the journal of pool {record.config.name} was lost, so it goes on with an empty queue, "
        f"from job {record.origin.first_number}; {RESTORE}{users}"
    )
