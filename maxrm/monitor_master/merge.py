"""Merges the reports of several monitor masters, which repeat each other and may lag or die."""

from dataclasses import dataclass

from maxrm.model.hosts import HostFacts, HostReport, HostSample
from maxrm.wire.messages.monitoring import SILENT_S, HostEntry

NO_REPORTS = "it has stopped reporting"


@dataclass(slots=True)
class _LatestReport:
    run: int
    number: int
    received_at: float
    sample: HostSample
    facts: HostFacts | None = None


class ReportMerger:
    """Keeps the latest report of each host. `now` is monotonic time.

    A host that stops reporting is marked as silent, unless it said that it was going to sleep.
    """

    def __init__(self) -> None:
        self._hosts: dict[str, _LatestReport] = {}

    def add(self, entry: HostEntry, now: float) -> HostReport | None:
        """Take an entry, and return what is new in it, if anything."""
        received_at = now - entry.age_s
        known = self._hosts.get(entry.host)
        fresh = (
            known is None
            or (entry.run == known.run and entry.number > known.number)
            or (entry.run != known.run and received_at > known.received_at)
        )
        if known is None or fresh:
            earlier_facts = known.facts if known else None
            known = _LatestReport(entry.run, entry.number, received_at, entry.sample, earlier_facts)
            self._hosts[entry.host] = known
            if _overdue(known, now):
                known.sample = HostSample(reason=NO_REPORTS)
        current = (entry.run, entry.number) == (known.run, known.number)
        facts = entry.facts if entry.facts != known.facts and current else None
        known.facts = facts or known.facts
        if fresh or facts or entry.outlook:
            return HostReport(entry.host, known.sample, facts, entry.outlook)
        return None

    def expire(self, now: float, reason: str) -> list[HostReport]:
        """A report for each host that has just fallen silent."""
        silent = HostSample(reason=reason)
        reports = []
        for host, known in self._hosts.items():
            if _overdue(known, now):
                known.sample = silent
                reports.append(HostReport(host, silent))
        return reports


def _overdue(known: _LatestReport, now: float) -> bool:
    return now - known.received_at > SILENT_S and known.sample.owner not in ("silent", "asleep")
