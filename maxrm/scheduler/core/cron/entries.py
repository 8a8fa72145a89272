"""Adds and removes recurring jobs, and submits them when they fall due."""

from collections import deque
from itertools import islice, takewhile

from msgspec.structs import asdict, replace

from maxrm.model.cron import CronRun, CronSpec, check_recurring
from maxrm.model.errors import MaxrmError, NotAllowed, Refused
from maxrm.model.options.cron_syntax import format_in_zone, moments
from maxrm.scheduler.core.cron.table import (
    CronEntryAdded,
    CronEntryAdvanced,
    CronEntryEdited,
    CronEntryRemoved,
    CronRunNoted,
    CronTable,
    Entry,
)
from maxrm.scheduler.core.events import Asked, MembershipChanged, Ticked
from maxrm.scheduler.core.queue.admission import admit
from maxrm.scheduler.core.queue.changes import cancel
from maxrm.scheduler.core.queue.submissions import submit
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.wire.rpc.calendar import AddCronEntries, EditCronEntry, RemoveCronEntries
from maxrm.wire.transport.codec import encode

MOST_ENTRIES = 500  # of one user
MOST_BYTES = 8 * 1024 * 1024  # of one user's entries, with their environments
MOST_UNFINISHED_RUNS = 100  # of one entry
LATE_S = 60.0  # a run that is any later was missed

_MOST_IN_A_TICK = 100
_WRONG_CLOCK_S = 86_400.0


def add_entries(core: LeaderState, asked: Asked[AddCronEntries]) -> list[str]:
    table, user, specs = core.state.part(CronTable), asked.user, asked.request.specs
    own = table.of(user)
    if len(specs) > MOST_ENTRIES:
        raise Refused(f"{user} may have {MOST_ENTRIES} cron entries, and these are {len(specs)}")
    firsts = [_first_moment(core, user, spec) for spec in specs]
    unmatched = list(own) if asked.request.once else []
    identical = [_pop_identical(unmatched, spec) for spec in specs]
    kept = [entry.spec for entry in own]
    kept += [spec for spec, existing in zip(specs, identical, strict=True) if not existing]
    if len(kept) > MOST_ENTRIES or len(encode(kept)) > MOST_BYTES:
        raise Refused(
            f"{user} may have {MOST_ENTRIES} cron entries, of {MOST_BYTES >> 20} MiB with their "
            f"environments, and has {len(own)}; remove some"
        )
    ids = []
    for spec, first, existing in zip(specs, firsts, identical, strict=True):
        ids.append(existing or f"c{table.added + 1}")
        if not existing:
            core.record(CronEntryAdded(ids[-1], user, spec, core.now.wall, first))
    return ids


def _first_moment(core: LeaderState, user: str, spec: CronSpec) -> float | None:
    """When the entry is first due. Raises if it could never run."""
    check_recurring(spec.job)
    admit(core, user, spec.job)
    return next(moments(spec.expression, spec.zone or "UTC", core.now.wall), None)


def _pop_identical(entries: list[Entry], spec: CronSpec) -> str | None:
    index = next((index for index, entry in enumerate(entries) if entry.spec == spec), None)
    return None if index is None else entries.pop(index).id


def _own_entry(core: LeaderState, user: str, word: str) -> Entry:
    entry = core.state.part(CronTable).find(user, word)
    if entry.user != user and not core.is_admin(user):
        raise NotAllowed(f"cron entry {entry.id} belongs to {entry.user}")
    return entry


def edit_entry(core: LeaderState, asked: Asked[EditCronEntry]) -> str:
    changes = {field: value for field, value in asdict(asked.request).items() if value is not None}
    entry = _own_entry(core, asked.user, changes.pop("entry"))
    if entry.user != asked.user:  # new times would run their command when they never asked for it
        raise NotAllowed(f"only {entry.user} may edit cron entry {entry.id}; you may remove it")
    spec, next_at = replace(entry.spec, **changes), entry.next_at
    if (spec.expression, spec.zone) != (entry.spec.expression, entry.spec.zone):
        next_at = next(moments(spec.expression, spec.zone or "UTC", core.now.wall), None)
    core.record(CronEntryEdited(entry.id, spec, next_at))
    core.log(f"{asked.user} edited cron entry {entry.id} of {entry.user}")
    return entry.id


def remove_entries(core: LeaderState, asked: Asked[RemoveCronEntries]) -> None:
    entries = [_own_entry(core, asked.user, word) for word in asked.request.entries]
    for id, user in {entry.id: entry.user for entry in entries}.items():
        core.record(CronEntryRemoved(id))
        core.log(f"{asked.user} removed cron entry {id} of {user}")


def remove_entries_of_user(core: LeaderState, event: MembershipChanged) -> None:
    if event.key is None:
        for entry in core.state.part(CronTable).of(event.user):
            core.record(CronEntryRemoved(entry.id))


def fire_due_entries(core: LeaderState, _: Ticked) -> None:
    entries = core.state.part(CronTable).entries
    if not entries:
        return
    now = core.now.wall
    due = (
        entry
        for entry in entries.values()
        if (entry.next_at and entry.next_at <= now and not _awaits_roster(core, entry))
        # A clock that was far ahead for a while must not silence the entry until then.
        or (entry.handled_at or entry.added_at) > now + _WRONG_CLOCK_S
    )
    for entry in islice(sorted(due, key=lambda entry: entry.next_at or 0), _MOST_IN_A_TICK):
        try:
            _fire(core, entry)
        except MaxrmError as error:  # this host does not know the entry's zone
            if core.due(f"cron {entry.id}", 3600.0):
                core.log(f"cron entry {entry.id} cannot run: {error}")


def _awaits_roster(core: LeaderState, entry: Entry) -> bool:
    """Whether this new leader has yet to learn if the entry's last run has ended."""
    if entry.spec.overlap != "skip":
        return False
    jobs = (job for n in entry.unfinished for job in core.state.submissions[n].jobs.values())
    runs = (run for job in islice(jobs, 100) if (run := core.runs.get(job.id)))
    return any(run.sent and run.link.connecting and not run.link.failures for run in runs)


def _fire(core: LeaderState, entry: Entry) -> None:
    now, policy = core.now.wall, entry.spec.missed
    following = next(moments(entry.spec.expression, entry.zone, now), None)
    due = _latest_due(entry, now)
    on_time = [at for at in due if at >= now - LATE_S]
    chosen = due if policy == "all" else on_time or (due[-1:] if policy == "once" else [])
    if due and entry.next_at and entry.next_at not in chosen:
        until = f"before {format_in_zone(chosen[0], entry.zone)}" if chosen else "until now"
        detail = f"no scheduler was up for it, nor for any others {until}"
        core.record(CronRunNoted(entry.id, CronRun(entry.next_at, "missed", detail=detail)))
    # Runs that fall due together do not count as overlapping, so they run one after another.
    blocker = entry.unfinished[-1] if entry.unfinished and entry.spec.overlap == "skip" else None
    for at in chosen:
        if blocker is None:
            run = _submit_run(core, entry, at)
        else:
            run = CronRun(at, "skipped", detail=f"job {blocker} had not ended")
        core.record(CronRunNoted(entry.id, run))
    core.record(CronEntryAdvanced(entry.id, now, following))


def _latest_due(entry: Entry, now: float) -> list[float]:
    """The latest times at which the entry was due, found without walking through a long outage."""
    if entry.next_at is None or entry.next_at > now:
        return []
    span_s = 2.0 * MOST_UNFINISHED_RUNS
    while True:
        since = max(entry.next_at - 1, now - span_s)
        passed = takewhile(lambda at: at <= now, moments(entry.spec.expression, entry.zone, since))
        latest = deque(passed, maxlen=MOST_UNFINISHED_RUNS)
        if since < entry.next_at or len(latest) == MOST_UNFINISHED_RUNS:
            return list(latest)
        span_s *= 2


def _submit_run(core: LeaderState, entry: Entry, at: float) -> CronRun:
    overlap, earlier = entry.spec.overlap, tuple(map(str, entry.unfinished))
    if len(earlier) >= MOST_UNFINISHED_RUNS:
        return CronRun(at, "skipped", detail=f"{len(earlier)} earlier runs had not ended")
    due = format_in_zone(at, entry.zone)
    job = replace(
        entry.spec.job,
        env=entry.spec.job.env | {"MAXRM_CRON_ID": entry.id, "MAXRM_CRON_DUE": due},
        after_any=() if overlap == "allow" else earlier,
    )
    try:
        id = submit(core, entry.user, job, {}).id
    except MaxrmError as error:
        core.log(f"cron entry {entry.id} of {entry.user} was refused: {error}")
        return CronRun(at, "refused", detail=str(error))
    if overlap == "replace":
        for number in earlier:
            cancel(core, number, f"replaced by job {id}, the next run of cron entry {entry.id}")
    late = "it was missed, and is made up for" if at < core.now.wall - LATE_S else ""
    return CronRun(at, "unfinished", id, late)
