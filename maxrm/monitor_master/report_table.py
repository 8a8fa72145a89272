"""The newest report of each host, and the changes that schedulers have not been sent yet."""

import time
import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from maxrm.model.forecast import Outlook
from maxrm.model.hosts import HostFacts
from maxrm.wire.messages.monitoring import HostEntry, Report

if TYPE_CHECKING:
    from maxrm.monitor_master.curves import ClassCurves

OUTLOOK_S = 300.0
_OUTLOOK_BUDGET_S = 0.01  # per call, so that news of an owner never waits for predictions
_PRESENT = {"absent": False, "present": True, "claimed": True}


@dataclass(slots=True)
class _Row:
    report: Report
    facts: HostFacts
    received_at: float
    outlook: Outlook | None = None
    outlook_due: float = 0.0
    new_facts: bool = True
    new_outlook: bool = False


class ReportTable:
    """It also feeds each report to `curves`, once that is set. `now` is monotonic time."""

    def __init__(self) -> None:
        self.curves: ClassCurves | None = None
        self.changed: set[str] = set()
        self.urgent = False  # whether a change must be sent at once
        self._rows: dict[str, _Row] = {}
        self._stale: set[str] = set()  # hosts whose outlook is due

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, host: str) -> bool:
        return host in self._rows

    @property
    def has_stale_outlooks(self) -> bool:
        return bool(self._stale) and self.curves is not None

    def add(self, host: str, report: Report, now: float, unix_time: float) -> bool:
        """Take a report. Returns False, and ignores it, if the host's facts are not known."""
        row, sample = self._rows.get(host), report.sample
        if report.facts is None and (row is None or row.report.run != report.run):
            return False
        if row is None:
            assert report.facts is not None
            row = self._rows[host] = _Row(report, report.facts, now)
        elif report.facts is not None and report.facts != row.facts:
            row.facts, row.new_facts = report.facts, True
        owner_changed = sample.owner != row.report.sample.owner
        if owner_changed or now >= row.outlook_due:
            self._stale.add(host)
        self.urgent |= owner_changed or row.new_facts
        row.report, row.received_at = report, now
        self.changed.add(host)
        if self.curves is not None and sample.owner != "asleep":
            guest_percent = 100 * sample.guest_memory_mib / max(row.facts.memory_mib, 1)
            self.curves.observe(
                host,
                unix_time,
                max(sample.cpu_percent - sample.guest_cpu_percent, 0.0),
                max(sample.memory_percent - guest_percent, 0.0),
                _PRESENT.get(sample.owner),
            )
        return True

    def refresh_outlooks(self, now: float, unix_time: float) -> None:
        until = time.monotonic() + _OUTLOOK_BUDGET_S
        while self._stale and self.curves is not None and time.monotonic() < until:
            host = self._stale.pop()
            row = self._rows[host]
            row.outlook, row.new_outlook = self.curves.outlook(host, unix_time), True
            # Each host has its own phase, so that a pool that starts together spreads out.
            row.outlook_due = now + OUTLOOK_S - (now + zlib.crc32(host.encode())) % OUTLOOK_S
            self.changed.add(host)

    def changes(self, now: float) -> list[HostEntry]:
        """What changed since the last call."""
        entries = []
        for host in self.changed:
            row = self._rows[host]
            entries.append(_entry(host, row, now, row.new_facts, row.new_outlook))
            row.new_facts = row.new_outlook = False
        self.changed.clear()
        self.urgent = False
        return entries

    def everything(self, now: float) -> list[HostEntry]:
        return [_entry(host, row, now, True, True) for host, row in self._rows.items()]

    def keep_only(self, hosts: set[str]) -> None:
        self._rows = {host: row for host, row in self._rows.items() if host in hosts}
        self.changed &= hosts
        self._stale &= hosts
        if self.curves is not None:
            for host in set(self.curves.hosts()) - hosts:
                self.curves.forget(host)


def _entry(host: str, row: _Row, now: float, facts: bool, outlook: bool) -> HostEntry:
    report = row.report
    return HostEntry(
        host,
        report.run,
        report.number,
        now - row.received_at,
        report.sample,
        row.facts if facts else None,
        row.outlook if outlook else None,
    )
