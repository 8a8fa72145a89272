"""Keeps an account's jobs from starting once it has spent its budget for the month."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache

from maxrm.model.jobs import Attempt
from maxrm.model.usage import Budget
from maxrm.scheduler.core.accounting.prices import Prices
from maxrm.scheduler.core.events import Now
from maxrm.scheduler.core.state.durable import StatePart
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.leader import LeaderState

_DAY_S = 86_400
_MONTHS_KEPT = 2


@lru_cache(maxsize=4)
def _month_of_day(day: int) -> tuple[str, float]:
    first = datetime.fromtimestamp(day * _DAY_S, UTC).replace(day=1)
    return f"{first:%Y-%m}", first.timestamp()


def _in_last_month(attempt: Attempt, until: float, cpu_s: float) -> tuple[str, float]:
    """The month of `until`, and the share of the CPU time that falls in it, normalised."""
    month, first = _month_of_day(int(until // _DAY_S))
    since = attempt.started_at or until
    return month, cpu_s * attempt.speed * (
        (until - first) / (until - since) if since < first else 1
    )


class MonthlyUse(StatePart):
    """Normalised CPU seconds of closed attempts, by month, account and host."""

    used: dict[str, dict[str, dict[str, float]]] = {}

    def attempt_closed(self, submission: Submission, job: Job, attempt: Attempt) -> None:
        self.usage_corrected(submission, attempt, attempt.cpu_s)

    def usage_corrected(self, submission: Submission, attempt: Attempt, more_cpu_s: float) -> None:
        account = submission.spec.account
        if account is None or attempt.ended_at is None or not more_cpu_s:
            return
        month, cpu_s = _in_last_month(attempt, attempt.ended_at, more_cpu_s)
        hosts = self.used.setdefault(month, {}).setdefault(account, {})
        for host in attempt.hosts:
            hosts[host] = hosts.get(host, 0.0) + cpu_s / len(attempt.hosts)
        if len(self.used) > _MONTHS_KEPT:
            del self.used[next(iter(self.used))]


def budgets(core: LeaderState) -> dict[str, Budget]:
    """The budget and spending of each account that has one, with running jobs as last reported."""
    month, prices = _month_of_day(int(core.now.wall // _DAY_S))[0], Prices(core)
    used = core.state.part(MonthlyUse).used.get(month, {})
    allowed = {group.name: group.budget for group in core.config.groups if group.budget is not None}
    spent = {
        name: sum((prices.cost(name, *each) for each in used.get(name, {}).items()), 0.0)
        for name in allowed
    }
    for run in (each for first in core.runs.values() if allowed for each in first.on_each_host):
        if run.cpu_s and (account := run.submission.spec.account) in spent:
            cpu_s = _in_last_month(run.attempt, core.now.wall, run.cpu_s)[1]
            spent[account] += prices.cost(account, run.link.host, cpu_s)
    return {
        name: Budget(account=name, month=month, budget=budget, spent=spent[name])
        for name, budget in allowed.items()
    }


@dataclass(slots=True)
class _BudgetCache:
    """A pass asks about every lane, so the sums are computed once for each event."""

    made_at: Now | None = None
    budgets: dict[str, Budget] = field(default_factory=dict)


def over_budget(core: LeaderState, submission: Submission) -> str:
    """Why the submission's account may start no job, or "" if it may."""
    if submission.spec.account is None:
        return ""
    cache = core.memory(_BudgetCache)
    if cache.made_at is not core.now:
        cache.made_at, cache.budgets = core.now, budgets(core)
    budget = cache.budgets.get(submission.spec.account)
    if budget is None or budget.spent < budget.budget:
        return ""
    amount = f"{budget.budget:.2f} {core.config.currency}".rstrip()
    return f"account {budget.account} has spent its budget of {amount} for {budget.month}"
