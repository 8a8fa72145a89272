"""The live table of hosts."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from maxrm.client import HostInfo
from maxrm.gui.kit import wording
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.link import PoolLink
from maxrm.model.units import format_duration, format_size, natural_order

STATE_NAMES = {
    "available": "Available",
    "owner": "With owner",
    "reserved": "Reserved",
    "drained": "Drained",
    "unknown": "Unknown",
    "asleep": "Asleep",
    "down": "Down",
}


def system_of(host: HostInfo) -> str:
    return host.release or host.os or ""


def gpus_of(host: HostInfo) -> str:
    return ", ".join(
        f"{gpu.name} {format_size(gpu.memory_mib)} at {gpu.load_percent:.0f}%" for gpu in host.gpus
    )


def _number(
    title: str, field: str, show: Callable[[Any], str], hidden: bool = False
) -> Column[HostInfo]:
    value = attrgetter(field)
    return Column(
        title,
        lambda h: wording.maybe(show, value(h)),
        7 if field.endswith("_s") else 5,
        value,
        True,
        hidden,
    )


def _load(title: str, field: str) -> Column[HostInfo]:
    value = attrgetter(field)
    return Column(
        title,
        lambda host: wording.maybe("{:.0f}%".format, value(host)),
        10,
        value,
        bar=lambda host: [(value(host) / 100, "warn" if value(host) > 90 else "accent")],
    )


COLUMNS: list[Column[HostInfo]] = [
    Column("Host", attrgetter("name"), 10, lambda host: natural_order(host.name)),
    Column("State", lambda h: STATE_NAMES[h.state], 12, state=attrgetter("state")),
    _load("CPU", "cpu_percent"),
    _load("Memory use", "memory_percent"),
    _number("Jobs", "jobs", str),
    _number("CPUs", "cpus", str),
    _number("Memory", "memory_mib", format_size),
    _number("Speed", "speed", "{:.2f}".format),
    _number("Idle", "idle_s", format_duration),
    Column("System", system_of, 12),
    Column("Users", lambda host: ", ".join(host.users), 8),
    Column("OS", lambda host: host.os or "", 7, hidden=True),
    Column("Architecture", lambda host: host.arch or "", hidden=True),
    Column(
        "Address", lambda h: h.ip or "", 14, lambda h: h.ip and natural_order(h.ip), hidden=True
    ),
    _number("CPUs in use", "cpus_in_use", str, True),
    _number("Free disk", "disk_free_mib", format_size, True),
    _number("Network Mbit/s", "network_mbit_s", "{:.1f}".format, True),
    _number("Free Mbit/s", "network_free_mbit_s", "{:.0f}".format, True),
    _number("Latency ms", "latency_ms", "{:.1f}".format, True),
    _number("Processes", "processes", str, True),
    _number("Uptime", "uptime_s", format_duration, True),
    _number("Failures", "failures", str, True),
    Column("GPUs", gpus_of, 24, hidden=True),
    Column("Tags", lambda host: ", ".join(host.tags), 14, hidden=True),
    Column("Dedicated", lambda host: "yes" if host.dedicated else "no", hidden=True),
    Column("Checkpoints", lambda host: host.checkpoint_problem or "work", 20, hidden=True),
    Column("Sensor", attrgetter("sensor"), hidden=True),
    Column("Version", lambda host: host.version or "", hidden=True),
    Column("Note", attrgetter("reason"), 10),
]


class HostTable(Table[HostInfo]):
    """The pool's hosts, kept up to date."""

    def __init__(self, link: PoolLink) -> None:
        super().__init__("Hosts", COLUMNS, attrgetter("name"), tie=lambda h: natural_order(h.name))
        self.rows.put(link.hosts.values())
        link.hosts_changed.connect(self._put)
        link.hosts_removed.connect(self._remove)
        link.reset.connect(self._clear)
        self.filter()

    def filter(self, text: str = "", state: str | None = None) -> None:
        """Keep the hosts in a state whose name, system, tags, users or note hold every word."""
        wanted = text.lower().split()

        def keep(host: HostInfo) -> bool:
            if state and host.state != state:
                return False
            known = (host.name, host.os, host.release, host.arch, host.ip, host.reason)
            about = " ".join((*filter(None, known), *host.tags, *host.users, gpus_of(host))).lower()
            return all(word in about for word in wanted)

        self.advice = (
            "No host matches. Clear the search, or choose all states."
            if wanted or state
            else "No host has reported yet. 'maxrm doctor' finds out why."
        )
        self.rows.keep(keep if wanted or state else lambda host: True)

    def _put(self, hosts: tuple[HostInfo, ...]) -> None:
        self.rows.put(hosts)

    def _remove(self, names: tuple[str, ...]) -> None:
        self.rows.remove(names)

    def _clear(self) -> None:
        self.rows.replace(())
