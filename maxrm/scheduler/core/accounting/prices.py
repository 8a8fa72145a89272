"""What a CPU hour costs, and which department lends each host."""

from maxrm.scheduler.core.events import Configured
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import Record

Terms = tuple[str | None, float | None]  # a department and a rate
_NO_TERMS: Terms = (None, None)


class HostTerms(StatePart):
    """Each host's department and rate. A removed host stays here, so its past use has a price."""

    by_host: dict[str, Terms] = {}


class HostTermsChanged(Record, frozen=True):
    changed: dict[str, Terms]

    def apply(self, state: State) -> None:
        state.part(HostTerms).by_host.update(self.changed)


def note_terms(core: LeaderState, event: Configured) -> None:
    known, config = core.state.part(HostTerms).by_host, event.config
    terms: dict[str, Terms] = {cluster.name: (None, cluster.rate) for cluster in config.clusters}
    terms |= {host.name: (host.department, host.rate) for host in config.hosts}
    if changed := {name: new for name, new in terms.items() if new != known.get(name, _NO_TERMS)}:
        core.record(HostTermsChanged(changed))


class Prices:
    def __init__(self, core: LeaderState) -> None:
        self._usual = core.config.rate
        self._of_accounts = {group.name: group.rate for group in core.config.groups}
        self._terms = core.state.part(HostTerms).by_host

    def department(self, host: str) -> str | None:
        return self._terms.get(host, _NO_TERMS)[0]

    def cost(self, account: str | None, host: str, normalised_cpu_s: float) -> float:
        """The cost of CPU time at the account's rate, or else the host's, or else the pool's."""
        rate = self._of_accounts.get(account or "")
        if rate is None:
            rate = self._terms.get(host, _NO_TERMS)[1]
        return normalised_cpu_s / 3600 * (self._usual if rate is None else rate)
