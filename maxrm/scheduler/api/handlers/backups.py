"""The scheduler's side of backup and restore."""

import zlib
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from maxrm.model.admin import AdminAct
from maxrm.model.errors import InvalidInput, NotAllowed, NotFound, Refused, Unavailable
from maxrm.model.jobs import split_id
from maxrm.model.pools.backup import Restored
from maxrm.scheduler.api import job_lookup
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.core.admin import backup_restore
from maxrm.scheduler.core.admin.audit import ActAudited
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.state.durable import State
from maxrm.scheduler.core.state.jobs import OVER, Phase, Submission
from maxrm.scheduler.core.state.records import EpochBegan, RequestServed
from maxrm.scheduler.store import history_pages
from maxrm.scheduler.store.drops import DROP_NUMBER, Drop, drop_id_of
from maxrm.scheduler.store.formats import decode_snapshot, encode_entry, encode_snapshot
from maxrm.scheduler.store.journal import Restart
from maxrm.wire.rpc import replication
from maxrm.wire.rpc.replication import HistoryPage
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.frames import MAX_FRAME_BYTES

_EPOCH_GAP = 1_000  # more than there can have been masters since the backup


def check_pool_account(context: RequestContext, asked: Asked[Any]) -> None:
    """These requests show every job's environment, or run jobs as any user."""
    if asked.user != context.deployment.account:
        raise NotAllowed(f"only {context.deployment.account}, who runs the pool, may do this")


def begin_backup(context: RequestContext, asked: Asked[replication.BeginBackup]) -> bytes:
    check_pool_account(context, asked)
    context.replica.history.write()
    snapshot = zlib.compress(encode_snapshot(context.core.state), 1)
    if len(snapshot) > MAX_FRAME_BYTES * 3 // 4:
        raise Refused(
            "the unfinished jobs take over 48 MiB compressed; back up when there are fewer"
        )
    return snapshot


def read_history(context: RequestContext, asked: Asked[replication.ReadHistory]) -> HistoryPage:
    check_pool_account(context, asked)
    request = asked.request
    return history_pages.read_page(context.replica.history, request.after, request.last_number)


def begin_restore(context: RequestContext, asked: Asked[replication.BeginRestore]) -> Asked[Any]:
    check_pool_account(context, asked)
    backup = _backup(asked.request.snapshot)
    _refuse_other_jobs(
        context, [*_submissions(asked.request.first_page), *backup.submissions.values()]
    )
    _refuse_to_drop_other_jobs(context, asked.request.first_page)
    skipped = backup_restore.skip_ids(context.core.state, backup)
    return Asked(asked.id, asked.user, backup_restore.SkipIds(skipped))


def restore_history(context: RequestContext, asked: Asked[replication.RestoreHistory]) -> None:
    check_pool_account(context, asked)
    page, unfinished = asked.request.page, context.core.state.submissions
    _refuse_other_jobs(context, _submissions(page))
    _refuse_to_drop_other_jobs(context, page)
    page = replace(
        page,
        jobs=[row for row in page.jobs if row[0] not in unfinished],
        submissions=[row for row in page.submissions if row[0] not in unfinished],
    )
    history_pages.add_page(context.replica.history, page)


def finish_restore(context: RequestContext, asked: Asked[replication.FinishRestore]) -> Restored:
    """Write the restored state to the journal, bypassing the core, and restart.

    The client then repeats its request, and the next master finds the answer in the journal.
    """
    check_pool_account(context, asked)
    state, replica = context.core.state, context.replica
    if (earlier := state.served.get(asked.id)) is not None:
        return decode(earlier, Restored)
    if context.problem or not replica.history.make_durable():
        raise Unavailable(context.problem or "the history is busy; restore again")
    backup = _backup(asked.request.snapshot)
    _refuse_other_jobs(context, backup.submissions.values())
    records = backup_restore.restore(
        state, backup, lambda id: _ending(context, id), context.core.now.wall
    )
    epoch = max(state.ledger.epoch, backup.ledger.epoch + _EPOCH_GAP) + 1
    records += [backup_restore.skip_ids(state, backup), EpochBegan(epoch, state.ledger.master)]
    records.append(ActAudited(AdminAct(context.core.now.wall, asked.user, "restore")))

    preview = decode_snapshot(encode_snapshot(state))
    for record in records:
        record.apply(preview)
    result = Restored(
        restored_jobs=preview.unfinished.total() - state.unfinished.total(),
        held_jobs=sum(each.counts.get("held", 0) for each in preview.submissions.values()),
        next_id=str(preview.ledger.next_number),
        epoch=epoch,
    )
    entry = encode_entry([*records, RequestServed(asked.id, encode(result))])
    replica.journal.append(entry, replica.position + 1, state.ledger.epoch)
    raise Restart("a backup was restored")


def _backup(snapshot: bytes) -> State:
    try:
        return decode_snapshot(zlib.decompress(snapshot))
    except zlib.error as error:
        raise InvalidInput(f"the backup is damaged ({error})") from None


def _submissions(page: HistoryPage) -> list[Submission]:
    return [decode(body, Submission) for _, _, body in page.submissions]


def _refuse_other_jobs(context: RequestContext, saved: Iterable[Submission]) -> None:
    """Raise Refused if this pool has given the number of a saved job to a different job."""
    database = context.replica.history.database
    submitted: dict[int, tuple[float, float]] = {}  # by drop
    for each in saved:
        own = job_lookup.find_submission(context, each.number)
        if own and (own.user, own.submitted_at) != (each.user, each.submitted_at):
            raise _other_job(each.number)
        if id := drop_id_of(database, each.number, each.number):
            if id not in submitted:
                query = "SELECT body FROM jobs WHERE number = ? AND task = ?"
                (body,) = database.execute(query, (DROP_NUMBER, id)).fetchone()
                submitted[id] = decode(body, Drop).submitted
            if not submitted[id][0] <= each.submitted_at <= submitted[id][1]:
                raise _other_job(each.number)


def _refuse_to_drop_other_jobs(context: RequestContext, page: HistoryPage) -> None:
    """A drop deletes the jobs that have its numbers, so these must be the same jobs."""
    history = context.replica.history
    history.collect(context.core.state)
    for drop in history_pages.drops_in(page):
        numbers = set(filter(drop.covers, context.core.state.submissions))
        for first, last in drop.numbers:
            numbers.update(history.numbers(first, last, None, last - first + 1))
        for number in numbers:
            own = job_lookup.find_submission(context, number)
            if own and not drop.submitted[0] <= own.submitted_at <= drop.submitted[1]:
                raise _other_job(number)
            if number in context.core.state.submissions:
                raise Refused(
                    f"job {number} is unfinished here, but had ended when the backup was made; "
                    "cancel it, and restore again"
                )


def _other_job(number: int) -> Refused:
    return Refused(
        f"job {number} of this pool is not the backup's job {number}; start a pool under a new "
        "name, and restore there before anything is submitted"
    )


def _ending(context: RequestContext, id: str) -> Phase | None:
    try:
        submission, job = job_lookup.look_up(context, id)
    except NotFound:
        # How a dropped job ended is not known, but it must not run again.
        return "cancelled" if context.replica.history.was_dropped(split_id(id)[0]) else None
    if job is not None:
        return job.phase if job.phase in OVER else None
    if submission.ended_at is None:
        return None
    return "completed" if submission.all_completed() else "failed"
