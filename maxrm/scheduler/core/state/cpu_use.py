"""What placed jobs hold right now: CPUs by user, account and queue, and counted resources."""

from collections import Counter
from dataclasses import dataclass, field

from maxrm.scheduler.core.state.jobs import Submission

# A job is charged this much as soon as it starts, so that a burst is shared out within one pass.
FIRST_CHARGE_S = 60.0


def payers(submission: Submission) -> tuple[str, ...]:
    account = submission.spec.account
    return (submission.user, f"@{account}") if account else (submission.user,)


@dataclass(slots=True)
class PresentUse:
    """The CPUs that placed jobs hold."""

    cpus: Counter[str] = field(default_factory=Counter)  # by payer
    queue_cpus: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)
    last_start: dict[str, float] = field(default_factory=dict)  # by user, in Unix time
    resources: Counter[str] = field(default_factory=Counter)  # counted ones, by name
    _cpu_starts: dict[str, float] = field(default_factory=dict)
    _runs_of_holders: Counter[str] = field(default_factory=Counter)  # by job id

    def change_resources(self, job: str, uses: dict[str, int], sign: int) -> None:
        """A job holds its share once, however many hosts it is on or is moving between."""
        self._runs_of_holders[job] += sign
        if self._runs_of_holders[job] == (sign > 0):
            self.resources.update({name: sign * count for name, count in uses.items()})
        if not self._runs_of_holders[job]:
            del self._runs_of_holders[job]

    def change(self, submission: Submission, since: float, cpus: int) -> None:
        for payer in payers(submission):
            self.cpus[payer] += cpus
            self._cpu_starts[payer] = self._cpu_starts.get(payer, 0.0) + cpus * since
        self.queue_cpus[submission.spec.queue, None] += cpus
        self.queue_cpus[submission.spec.queue, submission.user] += cpus

    def cpu_s(self, payer: str, now: float) -> float:
        cpus = self.cpus[payer]
        return max(cpus * (now + FIRST_CHARGE_S) - self._cpu_starts[payer], 0.0) if cpus else 0.0
