"""The pool's use over time, in bins of four lengths. A fixed number of each length is kept."""

from dataclasses import dataclass, field

from msgspec import Struct

from maxrm.model.jobs import Attempt
from maxrm.scheduler.core.events import Now, Ticked
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import Record

BINS_KEPT = {60: 360, 300: 864, 3_600: 2_400, 86_400: 3_660}  # by their length in seconds
SPARE_BINS = 32  # old bins are removed this many at a time, since finding them takes a sort
_FINEST_S = min(BINS_KEPT)
_LONGEST_GAP_S = 60.0  # a scheduler that was stopped for longer knows nothing of that time
_CUT_SHORT = ("evicted", "checkpointed", "migrated", "lost")


class Tally(Struct, array_like=True, gc=False):
    """What happened in one span. It is stored, so new fields go at the end."""

    watched_s: float = 0.0
    online_cpu_s: float = 0.0
    lent_cpu_s: float = 0.0
    busy_cpu_s: float = 0.0
    harvested_cpu_s: float = 0.0
    waiting_job_s: float = 0.0
    starts: int = 0
    wait_s: float = 0.0
    longest_wait_s: float = 0.0
    evictions: int = 0
    migrations: int = 0
    saved_s: float = 0.0
    lost_s: float = 0.0

    def add(self, other: "Tally") -> None:
        self.watched_s += other.watched_s
        self.online_cpu_s += other.online_cpu_s
        self.lent_cpu_s += other.lent_cpu_s
        self.busy_cpu_s += other.busy_cpu_s
        self.harvested_cpu_s += other.harvested_cpu_s
        self.waiting_job_s += other.waiting_job_s
        self.starts += other.starts
        self.wait_s += other.wait_s
        self.longest_wait_s = max(self.longest_wait_s, other.longest_wait_s)
        self.evictions += other.evictions
        self.migrations += other.migrations
        self.saved_s += other.saved_s
        self.lost_s += other.lost_s


def first_start(submission: Submission, job: Job, attempt: Attempt) -> tuple[float, Tally] | None:
    """When the job's latest attempt started and how long it had waited, if it was the first to."""
    at = attempt.started_at
    if at is None or any(earlier.started_at is not None for earlier in job.attempts[:-1]):
        return None
    wait_s = max(at - max(submission.submitted_at, submission.spec.start_at or 0), 0.0)
    return at, Tally(starts=1, wait_s=wait_s, longest_wait_s=wait_s)


class PoolTallies(StatePart):
    bins: dict[int, dict[int, Tally]] = {}  # by length, and by start divided by length
    carried_s: dict[int, dict[str, float]] = {}  # saved work that is counted, by number and job

    def add(self, at: float, tally: Tally) -> None:
        for length_s, most in BINS_KEPT.items():
            bins, index = self.bins.setdefault(length_s, {}), int(at // length_s)
            if (found := bins.get(index)) is None:
                found = bins[index] = Tally()
                if len(bins) > most + SPARE_BINS:
                    for oldest in sorted(bins)[:-most]:
                        del bins[oldest]
            found.add(tally)

    def last_recorded_at(self) -> float:
        """When the last minute ended that a scheduler has recorded."""
        return (max(self.bins.get(_FINEST_S, ()), default=-1) + 1) * _FINEST_S

    def attempt_closed(self, submission: Submission, job: Job, attempt: Attempt) -> None:
        if started := first_start(submission, job, attempt):
            self.add(*started)
        if attempt.outcome in _CUT_SHORT and attempt.started_at is not None:
            carried = self.carried_s.setdefault(job.number, {})
            before_s = carried.get(job.id, 0.0) if attempt.restored or job.saved_s else 0.0
            saved_s, carried[job.id] = max(job.saved_s - before_s, 0.0), job.saved_s
            tally = Tally(
                evictions=int(attempt.outcome in ("evicted", "checkpointed")),
                migrations=int(attempt.outcome == "migrated"),
                saved_s=saved_s,
                lost_s=max(attempt.ran_s - saved_s, 0.0),
            )
            self.add(attempt.ended_at or 0.0, tally)
        elif not job.saved_s:
            self.carried_s.get(job.number, {}).pop(job.id, None)

    def submission_ended(self, submission: Submission) -> None:
        self.carried_s.pop(submission.number, None)


class PoolWatched(Record, frozen=True):
    at: float
    tally: Tally

    def apply(self, state: State) -> None:
        state.part(PoolTallies).add(self.at, self.tally)


@dataclass(slots=True)
class _CurrentMinute:
    """The samples of the present minute, which are recorded when it is over."""

    sampled_at: Now | None = None
    tally: Tally = field(default_factory=Tally)


def unrecorded(core: LeaderState) -> list[tuple[float, Tally]]:
    """The tallies that are not in the journal yet, each with its time."""
    starts = (first_start(run.submission, run.job, run.attempt) for run in core.runs.values())
    found = [each for each in starts if each]
    minute = core.memory(_CurrentMinute)
    return [*found, (minute.sampled_at.wall, minute.tally)] if minute.sampled_at else found


def sample_pool(core: LeaderState, _: Ticked) -> None:
    if not core.due("statistics", 0.5 + (len(core.runs) + len(core.state.submissions)) / 5_000):
        return
    now, minute = core.now, core.memory(_CurrentMinute)
    last = minute.sampled_at or now
    if now.wall // _FINEST_S != last.wall // _FINEST_S and minute.tally.watched_s:
        core.record(PoolWatched(last.wall, minute.tally))
        minute.tally = Tally()
    minute.tally.add(_sample(core, min(now.steady - last.steady, _LONGEST_GAP_S)))
    minute.sampled_at = now


def _sample(core: LeaderState, span_s: float) -> Tally:
    hosts, busy, harvested = core.hosts, 0, 0
    for run in (each for first in core.runs.values() for each in first.on_each_host):
        host = hosts.by_name.get(run.link.host)
        if host and host.up and run.job.phase == "running":
            busy += run.cpus
            harvested += 0 if host.config.dedicated else run.cpus
    submissions = core.state.submissions.values()
    waiting = sum(each.counts.get("queued", 0) for each in submissions if not each.gated)
    return Tally(
        watched_s=span_s,
        online_cpu_s=float(hosts.cpus[hosts.up].sum()) * span_s,
        lent_cpu_s=(busy + float(hosts.usable_cpus.clip(0).sum())) * span_s,
        busy_cpu_s=busy * span_s,
        harvested_cpu_s=harvested * span_s,
        waiting_job_s=waiting * span_s,
    )
