"""Fair share: how much each user and account has used lately, compared with their share."""

from functools import cached_property
from math import exp2

from maxrm.model.jobs import Attempt
from maxrm.model.pools.config import PoolConfig
from maxrm.scheduler.core.state.cpu_use import FIRST_CHARGE_S, PresentUse, payers
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.records import Record

MANY_JOBS = 20


class PastUse(StatePart):
    """CPU seconds of closed attempts, by user and by `@account`, and when each last decayed."""

    half_life_s: float = 7 * 86_400.0
    used: dict[str, tuple[float, float]] = {}

    def attempt_closed(self, submission: Submission, job: Job, attempt: Attempt) -> None:
        at = attempt.ended_at or 0.0
        for payer in payers(submission):
            self.used[payer] = (
                self.of(payer, at) + attempt.ran_s * attempt.cpus * len(attempt.hosts),
                at,
            )

    def of(self, payer: str, now: float) -> float:
        cpu_s, at = self.used.get(payer, (0.0, now))
        return cpu_s * exp2((at - now) / self.half_life_s) if now > at else cpu_s


class HalfLifeChanged(Record, frozen=True):
    half_life_s: float

    def apply(self, state: State) -> None:
        state.part(PastUse).half_life_s = self.half_life_s


class FairShares:
    """The fair shares of one pass, among the users who have unfinished jobs."""

    def __init__(self, state: State, present: PresentUse, config: PoolConfig, now: float) -> None:
        self._past, self._present, self._now = state.part(PastUse), present, now
        self._config, self._unfinished = config, state.unfinished
        self._waiting = state.waiting
        self._shares: dict[tuple[str, str | None], float] = {}

    def forget(self) -> None:
        """Drop the cached values. Call this when a job has started."""
        self._shares.clear()

    def of(self, submission: Submission) -> float:
        """The fair-share factor: 1 with no use, 0.5 at exactly one's share, and less beyond."""
        key = user, account = submission.user, submission.spec.account
        if key not in self._shares:
            over = self._over(user, self._users)
            if account and self._config.groups:
                over = (over + self._over(f"@{account}", self._accounts)) / 2
            self._shares[key] = 0.5**over
        return self._shares[key]

    @cached_property
    def someone_is_left_out(self) -> bool:
        """Whether a user with few jobs waits, and has none running."""
        modest = (user for user in self._waiting.users() if self._unfinished[user] < MANY_JOBS)
        return any(not self._present.cpus[user] for user in modest)

    @cached_property
    def _users(self) -> tuple[dict[str, float], float]:
        return self._scaled({user: self._config.limits_of(user).share for user in self._unfinished})

    @cached_property
    def _accounts(self) -> tuple[dict[str, float], float]:
        return self._scaled({f"@{group.name}": group.share for group in self._config.groups})

    def _scaled(self, due: dict[str, float]) -> tuple[dict[str, float], float]:
        return due, sum(due.values()) / max(sum(map(self._use, due)), FIRST_CHARGE_S)

    def _over(self, payer: str, among: tuple[dict[str, float], float]) -> float:
        due, scale = among
        return self._use(payer) / max(due.get(payer, 1.0), 1e-6) * scale

    def _use(self, payer: str) -> float:
        return self._past.of(payer, self._now) + self._present.cpu_s(payer, self._now)
