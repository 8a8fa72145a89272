"""Keeps the host table's bookings up to date, and clears reserved hosts in time."""

from itertools import islice

from msgspec.structs import replace

from maxrm.model.units import format_moment
from maxrm.scheduler.core.accounting.limits import limit_reached
from maxrm.scheduler.core.events import Configured, Ticked
from maxrm.scheduler.core.execution.links import renew_soon
from maxrm.scheduler.core.execution.preemption import evict
from maxrm.scheduler.core.migration import moves
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.placement.reservation_filter import BookedWindow, move_notice_s
from maxrm.scheduler.core.placement.selection import filter_hosts
from maxrm.scheduler.core.reservations.book import Booked, ReservationBook, ReservationEnded, Window
from maxrm.scheduler.core.state.jobs import Submission
from maxrm.scheduler.core.state.leader import LeaderState, Move, Run
from maxrm.scheduler.core.state.records import SubmissionChanged

# A host is told of several maintenance windows, in case it sleeps through the first.
_WINDOWS_SENT = 8
_WARNING_S, _SAVING_S = 5.0, 35.0  # what a runner gives a job to end, and to save its own state
_LONGEST_NOTICE_S = 3600.0
_MOST_LOOKS = 100  # searches for a host to move to, in one tick
_LOOK_AGAIN_S = 2.0


def update_bookings(core: LeaderState) -> None:
    """Fill in the bookings, and each host's `reserved` and `closed`."""
    hosts, now = core.hosts, core.now.wall
    wanted = _waiting_in_shared(core)
    notes: dict[int, str] = {}
    closed: dict[int, set[Window]] = {}
    hosts.bookings = []
    for booked in core.state.part(ReservationBook).booked.values():
        mask, windows = booked.mask(hosts), list(islice(booked.windows(now), _WINDOWS_SENT))
        holders, reclaimed = booked.holders(core), booked.name in wanted
        hosts.bookings += [
            BookedWindow(
                booked.name, start, end, mask, holders, start <= now, booked.shared, reclaimed
            )
            for start, end in windows[:2]
        ]
        rows = mask.nonzero()[0].tolist()
        if windows and windows[0][0] <= now:
            notes |= dict.fromkeys(rows, _note(booked, windows[0][1]))
        for row in rows if booked.maintenance else ():
            closed.setdefault(row, set()).update(windows)
    for host in hosts.rows:
        note, times = notes.get(host.row, ""), tuple(sorted(closed.get(host.row, ())))
        if note != host.reserved:
            core.changed_hosts.add(host.name)
        if times != host.closed:
            _renew_leases(core, host.name)
        host.reserved, host.closed = note, times
    core.dirty = True


def _note(booked: Booked, end: float) -> str:
    whose = "for maintenance" if booked.maintenance else f"by {booked.user}"
    text = f"{whose} ({booked.name}) until {format_moment(end)}" + ", shared" * booked.shared
    return f"{text}: {booked.reason}" if booked.reason else text


def _renew_leases(core: LeaderState, host: str) -> None:
    for link in dict.fromkeys(run.link for run in core.runs_on.get(host, {}).values()):
        renew_soon(core, link)


def _waiting_in_shared(core: LeaderState) -> dict[str, list[Submission]]:
    """By shared reservation that has begun, the submissions that wait for room in it."""
    booked = core.state.part(ReservationBook).booked.values()
    names = {each.name for each in booked if each.shared and each.start_at <= core.now.wall}
    waiting: dict[str, list[Submission]] = {}
    for submission in core.state.submissions.values() if names else ():
        name = submission.spec.reservation
        queued = name in names and "queued" in submission.counts and not submission.gated
        if name and queued and not limit_reached(core, submission):
            waiting.setdefault(name, []).append(submission)
    return waiting


def end_reservation(core: LeaderState, name: str, why: str) -> None:
    """End a reservation, and make its jobs ordinary ones. Call `update_bookings` afterwards."""
    core.record(ReservationEnded(name))
    core.log(f"reservation {name} has ended: {why}")
    for each in list(core.state.submissions.values()):
        if each.spec.reservation == name:
            spec = replace(each.spec, reservation=None)
            core.record(SubmissionChanged(each.number, each.gated, spec))


def rebuild_bookings(core: LeaderState, _: Configured) -> None:
    if core.state.part(ReservationBook).booked:
        update_bookings(core)


def enforce_reservations(core: LeaderState, _: Ticked) -> None:
    book, now = core.state.part(ReservationBook), core.now.wall
    if not book.booked or not core.due("reservations", 0.5):
        return
    over = [b.name for b in book.booked.values() if not b.repeat and not any(b.windows(now))]
    for name in over:
        end_reservation(core, name, "its time is over")
    wanted = _waiting_in_shared(core)
    stale = any(
        slot.end <= now or (slot.begun, slot.reclaimed) != (slot.start <= now, slot.id in wanted)
        for slot in _windows(core)
    )
    if over or stale or core.due("bookings", 60.0):  # the clock may have been set back
        update_bookings(core)
    for slot in _windows(core):
        if slot.reclaimed:
            _reclaim(core, slot, wanted[slot.id])
        elif not slot.shared and slot.start < now + _LONGEST_NOTICE_S:
            _vacate(core, slot)


def _windows(core: LeaderState) -> list[BookedWindow]:
    return [booking for booking in core.hosts.bookings if isinstance(booking, BookedWindow)]


def _outside_runs(core: LeaderState, row: int, welcome: frozenset[str]) -> list[Run]:
    here = core.runs_on.get(core.hosts.rows[row].name, {}).values()
    return [run for run in here if run.link.user not in welcome]


def _can_be_moved_now(core: LeaderState, run: Run) -> bool:
    job = run.job
    return not (
        job.phase == "starting" or job.cancelling or run.evicting or job.id in core.migration.moves
    )


def _vacate(core: LeaderState, slot: BookedWindow) -> None:
    """Move jobs off early if they have somewhere to go, or else evict them at the last moment."""
    left_s, looks = slot.start - core.now.wall, 0
    why = f"its host is reserved{'' if slot.users else ' for maintenance'} ({slot.id})"
    for row in (slot.hosts & (core.hosts.jobs > 0)).nonzero()[0].tolist():
        for run in _outside_runs(core, row, slot.users):
            spec, memory_mib = run.submission.spec, max(run.memory_mib, run.peak_memory_mib)
            if left_s > move_notice_s(memory_mib) or not _can_be_moved_now(core, run):
                continue
            if left_s > 0 and _ends_by(run, slot.start):
                continue
            saving_s = move_notice_s(memory_mib) / 3 if run.attempt.movable else _WARNING_S
            if left_s <= (_SAVING_S if spec.checkpoint_signal else saving_s):
                evict(core, run, why)  # its host checkpoints it, if it can
            elif looks < _MOST_LOOKS and core.now.steady >= run.next_review_at:
                looks, run.next_review_at = looks + 1, core.now.steady + _LOOK_AGAIN_S
                _try_moving(core, run, why)


def _ends_by(run: Run, moment: float) -> bool:
    limit_s = run.submission.spec.time_limit_s
    return limit_s is not None and run.since + limit_s - run.job.saved_s <= moment


def _try_moving(core: LeaderState, run: Run, why: str) -> bool:
    if not run.attempt.movable or run.link.clock is None or run.job.checkpoint_problem:
        return False
    if not moves.find_target(core, run)[1].best:
        return False
    moves.begin(core, Move(run, "move", why))
    return True


def _reclaim(core: LeaderState, slot: BookedWindow, waiting: list[Submission]) -> None:
    """Make room in a shared reservation for its waiting jobs, one outside job a host at a time."""
    hosts, why = core.hosts, f"jobs of reservation {slot.id} need its room"
    begun = [other for other in _windows(core) if other.begun]
    untaken = slot.hosts.copy()
    for submission in waiting[: int(slot.hosts.sum())]:
        job = next(job for job in submission.jobs.values() if job.phase == "queued")
        demand, needed = demand_of(core, submission, job), submission.counts["queued"]
        usable = filter_hosts(demand, hosts, constraints.ELIGIBLE) & untaken
        if (usable & filter_hosts(demand, hosts, constraints.ROOM)).any():
            continue
        for row in usable.nonzero()[0].tolist():
            welcome = frozenset[str]().union(*(each.users for each in begun if each.hosts[row]))
            here = _outside_runs(core, row, welcome)
            leaving = any(not _can_be_moved_now(core, run) for run in here)
            able = [run for run in here if survives_eviction(run)]
            if able and not leaving:
                newest = max(able, key=lambda run: (run.can_be_dumped, run.since))
                if not _try_moving(core, newest, why):
                    evict(core, newest, why)
            if able or leaving:
                untaken[row], needed = False, needed - 1
            if not needed:
                break


def survives_eviction(run: Run) -> bool:
    spec = run.submission.spec
    saves = run.can_be_dumped or bool(spec.checkpoint_signal)
    return saves or (spec.restart and not spec.interactive)
