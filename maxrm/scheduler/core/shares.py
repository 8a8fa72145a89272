"""Fair share: how much each user and account has had lately, against what is their due."""

from collections import Counter
from dataclasses import dataclass, field

from maxrm.model.jobs import Attempt
from maxrm.model.pool import PoolConfig
from maxrm.scheduler.core.jobs import Job, Submission
from maxrm.scheduler.core.records import Record
from maxrm.scheduler.core.state import Part, State

# A job counts for this long from its start, so that a burst is shared out within one pass.
_FIRST_CHARGE_S = 60.0


def _payers(submission: Submission) -> tuple[str, ...]:
    account = submission.spec.account
    return (submission.user, f"@{account}") if account else (submission.user,)


class PastUse(Part):
    """CPU seconds of closed attempts, by user and by `@account`, and when each last decayed."""

    half_life_s: float = 7 * 86_400.0
    used: dict[str, tuple[float, float]] = {}

    def attempt_closed(self, submission: Submission, job: Job, attempt: Attempt) -> None:
        at = attempt.ended_at or 0.0
        for payer in _payers(submission):
            self.used[payer] = (self.of(payer, at) + attempt.ran_s * submission.spec.cpus, at)

    def of(self, payer: str, now: float) -> float:
        cpu_s, at = self.used.get(payer, (0.0, now))
        return float(cpu_s * 0.5 ** (max(now - at, 0) / self.half_life_s))


class HalfLifeChanged(Record, frozen=True):
    half_life_s: float

    def apply(self, state: State) -> None:
        state.part(PastUse).half_life_s = self.half_life_s


@dataclass(slots=True)
class PresentUse:
    """The CPUs that placed jobs hold."""

    cpus: Counter[str] = field(default_factory=Counter)  # by payer
    queue_cpus: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)
    last_start: dict[str, int] = field(default_factory=dict)  # the newest job number then
    last_turn: dict[str, float] = field(default_factory=dict)
    _cpu_starts: dict[str, float] = field(default_factory=dict)

    def change(self, submission: Submission, since: float, cpus: int) -> None:
        for payer in _payers(submission):
            self.cpus[payer] += cpus
            self._cpu_starts[payer] = self._cpu_starts.get(payer, 0.0) + cpus * since
        self.queue_cpus[submission.spec.queue, None] += cpus
        self.queue_cpus[submission.spec.queue, submission.user] += cpus

    def cpu_s(self, payer: str, now: float) -> float:
        cpus = self.cpus[payer]
        return max(cpus * (now + _FIRST_CHARGE_S) - self._cpu_starts[payer], 0.0) if cpus else 0.0


class Standings:
    """The fair shares of one pass, among the users who have unfinished jobs."""

    def __init__(self, state: State, present: PresentUse, config: PoolConfig, now: float) -> None:
        self._past, self._present, self._now = state.part(PastUse), present, now
        self._due = {
            user: config.limits_of(user).share for user, jobs in state.unfinished.items() if jobs
        }
        self._scales = {"": self._scale(self._due)}
        accounts = {f"@{group.name}": group.share for group in config.groups}
        self._scales["@"] = self._scale(accounts)
        self._due.update(accounts)

    def of(self, submission: Submission) -> float:
        """1 with no use, a half with exactly one's due, and less with more."""
        payers = _payers(submission)
        over = sum(
            self._use(payer) / max(self._due.get(payer, 1.0), 1e-6) * self._scales[kind]
            for payer, kind in zip(payers, ("", "@"), strict=False)
        )
        return float(0.5 ** (over / len(payers)))

    def _use(self, payer: str) -> float:
        return self._past.of(payer, self._now) + self._present.cpu_s(payer, self._now)

    def _scale(self, due: dict[str, float]) -> float:
        return sum(due.values()) / max(sum(map(self._use, due)), _FIRST_CHARGE_S)
