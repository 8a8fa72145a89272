"""Collects what happened on many hosts into a short report."""

from collections.abc import Mapping

from maxrm.model.pools.reports import PoolReport, Remark
from maxrm.pool.agent_protocol import HostChanges


class ReportBuilder:
    """Each list holds (host, sentence). The host is empty for a sentence about the whole pool."""

    def __init__(self) -> None:
        self.changes: list[tuple[str, str]] = []
        self.facts: list[tuple[str, str]] = []
        self.warnings: list[tuple[str, str]] = []
        self.failures: list[tuple[str, str]] = []

    def add_changes(self, outcomes: Mapping[str, HostChanges]) -> None:
        for host, outcome in outcomes.items():
            self.changes += [(host, change) for change in outcome.changes]
            self.warnings += [(host, warning) for warning in outcome.warnings]

    def report(self, pool: str, hosts: Mapping[str, object], notice: str = "") -> PoolReport:
        return PoolReport(
            pool=pool,
            hosts=tuple(hosts),
            changes=_grouped(self.changes),
            facts=_grouped(self.facts),
            warnings=_grouped(self.warnings),
            failures=_grouped(self.failures),
            notice=notice,
        )


def _grouped(notes: list[tuple[str, str]]) -> tuple[Remark, ...]:
    hosts_of: dict[str, list[str]] = {}
    for host, text in notes:
        hosts_of.setdefault(text, []).append(host)
    return tuple(Remark(text, tuple(filter(None, hosts))) for text, hosts in hosts_of.items())
