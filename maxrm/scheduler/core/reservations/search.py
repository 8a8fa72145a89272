"""Finds the hosts for a new reservation, or says when they are next free."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec.structs import asdict, replace

from maxrm.model.errors import Refused
from maxrm.model.reservations import ReservationSpec
from maxrm.model.spec import JobSpec
from maxrm.model.units import format_duration, format_moment
from maxrm.scheduler.core.hosts import BoolArray
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.backfill import time_left_s
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.placement.refusals import find_host
from maxrm.scheduler.core.placement.selection import filter_hosts
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.reservations.book import Booked, ReservationBook
from maxrm.scheduler.core.reservations.enforcement import survives_eviction
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.leader import LeaderState

_MOST_TRIES = 400


@dataclass(frozen=True, slots=True)
class _Conflict:
    hosts: BoolArray
    until: float  # the earliest start that avoids it
    what: str


def matching_hosts(core: LeaderState, user: str, spec: ReservationSpec) -> BoolArray:
    """The hosts that the reservation may take. Raises Refused if there are too few."""
    hosts = core.hosts
    exclude = tuple(find_host(hosts, name).name for name in spec.needs.exclude)
    job = JobSpec(command=("",), **asdict(replace(spec.needs, exclude=exclude)))
    draft = Submission(0, user, job, "", None, core.now.wall, False, {}, {})
    demand = demand_of(core, draft, Job(0, None, None, "queued"))
    # A host that has never reported has no CPUs on record, yet it can be named.
    rules = [rule for rule in constraints.LASTING if rule is not constraints.cpus or job.cpus > 1]
    matching = filter_hosts(demand, hosts, rules)
    if spec.hosts:
        named = hosts.named([find_host(hosts, name).name for name in spec.hosts])
        if spec.count is None and (unfit := (named & ~matching).nonzero()[0]).size:
            raise Refused(f"{hosts.rows[unfit[0]].name} does not meet the reservation's needs")
        matching = matching & named
    if not spec.maintenance and not core.is_admin(user):
        matching = _open_to(core, demand, matching, strict=bool(spec.hosts) and spec.count is None)
    found = int(matching.sum())
    if found < (spec.count or 1):
        raise Refused(
            f"the pool has {found} matching host{'s' * (found != 1)}, and the reservation needs "
            f"{spec.count or 1}; 'maxrm hosts' lists them"
        )
    return matching


def _open_to(core: LeaderState, demand: Demand, hosts: BoolArray, strict: bool) -> BoolArray:
    """Leave out the hosts that none of the user's queues includes."""
    if not core.config.queues:
        return hosts
    reached = ~core.hosts.everywhere
    for queue in core.config.queues:
        if not queue.users or core.is_among(demand.user, queue.users):
            demand.queue_hosts = queue.hosts
            reached |= filter_hosts(demand, core.hosts, [constraints.queue])
    if strict and (barred := (hosts & ~reached).nonzero()[0]).size:
        name = core.hosts.rows[barred[0]].name
        raise Refused(f"{name} belongs to no queue that {demand.user} may use")
    return hosts & reached


def free_hosts(core: LeaderState, new: Booked, matching: BoolArray, count: int) -> tuple[str, ...]:
    """The best `count` free hosts. Raises Refused, naming the next free slot, if too few are."""
    lasting = _jobs_that_cannot_leave(core, new)
    others = [
        (other, mask)
        for other in core.state.part(ReservationBook).booked.values()
        if _exclude_each_other(new, other) and (mask := other.mask(core.hosts) & matching).any()
    ]
    tried, first = new, None
    for _ in range(_MOST_TRIES):
        clashes = [clash for other, mask in others if (clash := _conflict_with(tried, other, mask))]
        clashes += [c for c in lasting if c.until > tried.start_at and (c.hosts & matching).any()]
        free = matching.copy()
        for clash in clashes:
            free &= ~clash.hosts
        if free.sum() >= count:
            if first is None:
                return _best(core, new, free, count)
            start = next(tried.windows(tried.start_at), (tried.start_at, 0))[0]
            raise Refused(f"{first}; the next free slot begins at {format_moment(start)}")
        first = first or _describe_conflict(core, clashes[0], matching, int(free.sum()), count)
        tried = replace(tried, start_at=math.ceil(min(clash.until for clash in clashes)))
    raise Refused(
        f"{first}; no free slot of {format_duration(new.duration_s)} is in sight, "
        "so ask for a shorter one"
    )


def _exclude_each_other(one: Booked, other: Booked) -> bool:
    return not ((one.shared and other.shared) or (one.maintenance and other.maintenance))


def _conflict_with(new: Booked, other: Booked, hosts: BoolArray) -> _Conflict | None:
    """The conflict between two reservations, if any. At most one of the two repeats."""
    if new.repeat is None:
        window = other.overlap(new.start_at, new.start_at + new.duration_s)
    else:
        window = other.start_at, other.start_at + other.duration_s
        window = window if new.overlap(*window) else None
    if window is None:
        return None
    whose = "for maintenance" if other.maintenance else f"by {other.user}"
    times = f"from {format_moment(window[0])} to {format_moment(window[1])}"
    return _Conflict(hosts, window[1], f"is reserved {whose} ({other.name}) {times}")


def _jobs_that_cannot_leave(core: LeaderState, new: Booked) -> list[_Conflict]:
    """Conflicts with jobs that can neither move nor restart. Only maintenance may end those."""
    if new.maintenance or new.shared:
        return []
    holders, clashes = new.holders(core), []
    for run in core.runs.values():
        spec = run.submission.spec
        if run.link.user in holders or survives_eviction(run):
            continue
        left = spec.time_limit_s - (core.now.wall - run.since) if spec.time_limit_s else 0.0
        until = core.now.wall + max(left, time_left_s(core, run))
        what = f"runs job {run.job.id} of {run.link.user}, which can neither move nor run again"
        clashes.append(_Conflict(core.hosts.named(run.attempt.hosts), until, what))
    return clashes


def _describe_conflict(
    core: LeaderState, clash: _Conflict, matching: BoolArray, free: int, count: int
) -> str:
    example = f"{core.hosts.rows[int((clash.hosts & matching).argmax())].name} {clash.what}"
    if count == matching.sum():
        return example
    return f"only {free} of the {count} hosts wanted are free then ({example})"


def _best(core: LeaderState, new: Booked, free: BoolArray, count: int) -> tuple[str, ...]:
    """Prefer working hosts, then those without an owner, then the least busy, then the fastest."""
    hosts, rows = core.hosts, free.nonzero()[0]
    owned = ~hosts.where("dedicated", lambda host: host.config.dedicated)
    soon = new.start_at < core.now.wall + 3600
    keys = (-hosts.speed, hosts.jobs * soon, owned, ~hosts.vacant & soon, ~(hosts.up & hosts.open))
    chosen = rows[np.lexsort([key[rows] for key in keys])[:count]]
    return tuple(hosts.rows[row].name for row in sorted(chosen))
