"""Gathers what happened on many hosts into a few sentences."""

from collections.abc import Mapping

from maxrm.model.pools.reports import PoolReport, Remark
from maxrm.pool.agent_protocol import HostChanges


class ReportBuilder:
    """Each is a list of (host, sentence), in which the host may be empty."""

    def __init__(self) -> None:
        self.changes: list[tuple[str, str]] = []
        self.facts: list[tuple[str, str]] = []
        self.warnings: list[tuple[str, str]] = []
        self.failures: list[tuple[str, str]] = []

    def take(self, outcomes: Mapping[str, HostChanges]) -> None:
        for host, outcome in outcomes.items():
            self.changes += [(host, change) for change in outcome.changes]
            self.warnings += [(host, warning) for warning in outcome.warnings]

    def report(self, pool: str, hosts: Mapping[str, object], notice: str = "") -> PoolReport:
        return PoolReport(
            pool=pool,
            hosts=tuple(hosts),
            changes=_gathered(self.changes),
            facts=_gathered(self.facts),
            warnings=_gathered(self.warnings),
            failures=_gathered(self.failures),
            notice=notice,
        )


def _gathered(notes: list[tuple[str, str]]) -> tuple[Remark, ...]:
    hosts_of: dict[str, list[str]] = {}
    for host, text in notes:
        hosts_of.setdefault(text, []).append(host)
    return tuple(Remark(text, tuple(filter(None, hosts))) for text, hosts in hosts_of.items())
