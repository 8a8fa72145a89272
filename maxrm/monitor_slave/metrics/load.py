"""The host's counters, and the guests' part in them. Everything here comes from the kernel."""

import os
from contextlib import suppress
from typing import NamedTuple

import psutil

from maxrm.monitor_slave.metrics.displays import Display, DisplayFinder
from maxrm.monitor_slave.metrics.processes import ProcessTable, UsageMeter
from maxrm.monitor_slave.metrics.terminals import TerminalFinder, UserTerminal
from maxrm.system.linux import proc
from maxrm.wire.transport.loop import boot_clock

_MIN_FREE_SHARE = 0.05
_MAX_RESERVE_MIB = 2048
_STALL_PERCENT = 10.0
_SHORTEST_SPAN_S = 0.5


class ResourceShare(NamedTuple):
    cpu_percent: float  # of the whole host
    memory_mib: int


class HostLoad(NamedTuple):
    at: float = 0.0
    first: bool = True  # the first reading has no rates
    cpu_percent: float = 0.0
    owner_cpu_percent: float | None = None  # neither guests' nor the pool's; None if not known
    memory_percent: float = 0.0
    network_mbit_s: float = 0.0
    processes: int = 0
    guests: ResourceShare = ResourceShare(0.0, 0)
    by_root: dict[int, ResourceShare] = {}


class HostReading(NamedTuple):
    load: HostLoad
    terminals: tuple[UserTerminal, ...]
    displays: tuple[Display, ...]
    memory_shortage: str  # empty if there is none


def memory_shortage(total_mib: int, available_mib: int, stalled_percent: float) -> str:
    """Why the owner needs the guests' memory back, if so."""
    if available_mib < min(_MIN_FREE_SHARE * total_mib, _MAX_RESERVE_MIB):
        return "the host is short of memory"
    if stalled_percent >= _STALL_PERCENT and available_mib < 4 * _MIN_FREE_SHARE * total_mib:
        return "the host is stalling for want of memory"
    return ""


def _stalled_percent() -> float:
    with suppress(OSError, IndexError, ValueError), open("/proc/pressure/memory", "rb") as file:
        return float(file.read().partition(b"full avg10=")[2].split()[0])
    return 0.0


def _cpu_times() -> tuple[float, float]:
    """Busy and total seconds of all CPUs together."""
    times = psutil.cpu_times()
    total = sum(times) - times.guest - times.guest_nice
    return total - times.idle - times.iowait - times.steal, total


def _services_root() -> int:
    """The pid of the node daemon, whose descendants are the pool's services on this host."""
    parent = os.getppid()
    with suppress(OSError):
        if any(word.startswith("maxrm.pool") for word in proc.arguments(parent)):
            return parent
    return os.getpid()


class Sampler:
    """Another thread may set the public attributes. `roots` are runners and supervisors."""

    def __init__(self, period_s: float, interface: str, desktops: bool) -> None:
        self.roots: frozenset[int] = frozenset()
        self.job_uids: frozenset[int] = frozenset()
        self.interface = interface
        self.desktops = desktops  # whether to look for any
        self._period_s = period_s
        self._services = _services_root()
        self._table, self._meter, self._terminals = ProcessTable(), UsageMeter(), TerminalFinder()
        self._finder = DisplayFinder()
        self._load = HostLoad()
        self._displays: tuple[Display, ...] = ()
        self._cpu: tuple[float, float] | None = None
        self._traffic: dict[str, tuple[int, int]] = {}
        self._due = 0.0
        self._last_roots = self.roots

    def hurry(self) -> None:
        """Measure the load as soon as there is enough of it to measure."""
        self._due = min(self._due, self._load.at + _SHORTEST_SPAN_S)

    def read(self) -> HostReading:
        """Terminals and memory as of now; the load is measured again only once a period."""
        roots, now = self.roots, boot_clock()
        memory = psutil.virtual_memory()
        due = now >= self._due
        self._table.scan({*roots, self._services} if due else ())
        if due:
            # The first reading has no rates, so the second follows soon.
            self._due = now + 0.9 * (self._period_s if self._cpu else 1.0)
            self._load = self._measure(roots, now, memory.percent)
        if due or (self._displays and roots != self._last_roots):
            self._last_roots = roots
            self._displays = self._finder.find(self._table, roots) if self.desktops else ()
        shortage = memory_shortage(memory.total >> 20, memory.available >> 20, _stalled_percent())
        # A job that registered during the scan may already have its terminal.
        terminals = self._terminals.in_use(self._table, roots | self.roots, self.job_uids)
        return HostReading(self._load, terminals, self._displays, shortage)

    def _measure(self, roots: frozenset[int], now: float, memory_percent: float) -> HostLoad:
        table = self._table
        before, self._cpu = self._cpu, _cpu_times()
        busy_s, total_s = (
            new - old for new, old in zip(self._cpu, before or self._cpu, strict=True)
        )
        percent_per_s = 100 / total_s if total_s > 0 else 0.0
        cpu_percent = min(max(busy_s * percent_per_s, 0.0), 100.0)
        by_root = {
            root: ResourceShare(
                min(usage.cpu_s * percent_per_s, cpu_percent), round(usage.memory_mib)
            )
            for root, usage in self._meter.measure(table, {*roots, self._services}, now).items()
        }
        guests = [by_root[root] for root in table.tops(roots)]
        pool = [by_root[root] for root in table.tops({*roots, self._services})]
        owner_percent = max(cpu_percent - sum(share.cpu_percent for share in pool), 0.0)
        # The use of a guest that cannot be seen must not pass for the owner's.
        known = before is not None and not (roots and proc.others_are_hidden())
        guest_percent = min(sum(share.cpu_percent for share in guests), cpu_percent)
        return HostLoad(
            at=now,
            first=before is None,
            cpu_percent=round(cpu_percent, 1),
            owner_cpu_percent=owner_percent if known else None,
            memory_percent=memory_percent,
            network_mbit_s=self._network_mbit_s(now - self._load.at),
            processes=len(table.processes),
            guests=ResourceShare(
                round(guest_percent, 1), sum(share.memory_mib for share in guests)
            ),
            by_root=by_root,
        )

    def _network_mbit_s(self, span_s: float) -> float:
        """Of the busier direction, since links are full duplex."""
        name = self.interface
        counters = psutil.net_io_counters(pernic=True, nowrap=False).get(name)
        if counters is None:
            return 0.0
        sent, received = self._traffic.get(name, (counters.bytes_sent, counters.bytes_recv))
        self._traffic = {name: (counters.bytes_sent, counters.bytes_recv)}
        moved = max(counters.bytes_sent - sent, counters.bytes_recv - received, 0)
        return round(moved * 8e-6 / span_s, 2)
