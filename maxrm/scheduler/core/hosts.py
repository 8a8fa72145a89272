"""The hosts as numpy columns, so that a constraint or a term looks at thousands in one step."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from maxrm.model.forecast import HORIZONS_S, Outlook
from maxrm.model.hosts import Gpu, HostFacts, HostSample
from maxrm.model.pools.config import HostConfig

FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]

_HORIZONS = np.array((0, *HORIZONS_S), dtype=float)
_STEPS = np.arange(len(_HORIZONS), dtype=float)
_MOST_CACHED_MASKS = 2_000
_UNPROBED = HostFacts(name="").checkpoint_problem


def greatest(column: FloatArray) -> float:
    """The largest value of a column. On a short one this is several times quicker than `max`."""
    return float(column[column.argmax()])


@dataclass(slots=True, eq=False)
class Host:
    """What the leader knows of one host. `row` is its index in each column of the HostTable."""

    row: int
    config: HostConfig
    facts: HostFacts  # as measured, except for what the pool file declares
    sample: HostSample = field(default_factory=HostSample)
    outlook: Outlook | None = None
    heard: bool = False  # it has reported since this scheduler became the leader
    silent_since: float = 0.0
    drained: str | None = None
    set_aside: str = ""  # why it gets no jobs for a while after failures
    set_aside_until: float = 0.0
    failure_count: int = 0
    # The users and folders whose jobs did not find a file here. Each counts as one failure.
    lacking_for: set[tuple[str, str | None]] = field(default_factory=set)
    reserved: str = ""  # by whom or for what, right now
    closed: tuple[tuple[float, float], ...] = ()  # coming maintenance, in Unix time
    jobs: int = 0
    cpus_in_use: int = 0
    memory_in_use_mib: int = 0
    gpus_in_use: set[int] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def up(self) -> bool:
        return self.sample.owner not in ("silent", "asleep")

    def free_gpus(self, memory_mib: int = 0) -> list[int]:
        """Device numbers, the least loaded first."""
        now = self.sample.gpus if len(self.sample.gpus) >= len(self.facts.gpus) else self.facts.gpus
        free = [
            index
            for index, gpu in enumerate(self.facts.gpus)
            if index not in self.gpus_in_use
            and (not memory_mib or gpu.memory_mib - now[index].memory_used_mib >= memory_mib)
        ]
        return sorted(free, key=lambda index: now[index].load_percent)


@dataclass(frozen=True, slots=True, eq=False)
class HostBooking:
    """Hosts that are reserved from `start` to `end`, both in Unix time."""

    id: str
    start: float
    end: float
    hosts: BoolArray
    users: frozenset[str]  # who may use them then; empty for maintenance


class HostTable:
    """Each column has one value for each of `rows`. Loads are shares of the host, from 0 to 1.

    `batch_cpus` has a column for each queue: the CPUs that its batch jobs hold.
    """

    def __init__(self, configs: Iterable[HostConfig], measured: dict[str, HostFacts]) -> None:
        self.rows = [
            Host(row, config, HostFacts(name=config.name)) for row, config in enumerate(configs)
        ]
        self.by_name = {host.name: host for host in self.rows}
        self.by_lower_name = {host.name.lower(): host for host in self.rows}
        self.bookings: list[HostBooking] = []
        self.knows_rhythm = False
        self.all_dedicated = all(host.config.dedicated for host in self.rows)
        self.any_owned = any(host.config.owner for host in self.rows)
        self._masks: dict[Hashable, BoolArray] = {}
        count = len(self.rows)
        self.index = np.arange(count)
        self.everywhere = np.ones(count, dtype=bool)
        self.cpus, self.memory_mib, self.gpus, self.speed = np.zeros((4, count))
        self.free_cpus, self.free_memory_mib, self.jobs, self.usable_cpus = np.zeros((4, count))
        self.cpu_share, self.memory_share = np.zeros((2, count))  # of one CPU; of one MiB
        self.free_gpus = np.zeros(count)
        self.batch_cpus: dict[str | None, FloatArray] = defaultdict(lambda: np.zeros(count))
        self.other_load, self.cpu_load, self.memory_load = np.zeros((3, count))
        self.network_load, self.latency_ms = np.zeros((2, count))
        self.up, self.open, self.vacant, self.unclaimed = np.zeros((4, count), dtype=bool)
        self.can_checkpoint, self.probed = np.zeros((2, count), dtype=bool)
        self._p_return, self._cpu_ahead = np.zeros((2, count, len(_HORIZONS)))
        self._asked = np.empty(0), self.index, np.empty(0)
        for host in self.rows:
            self.measure(host, measured.get(host.name) or host.facts)

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, key: Hashable, test: Callable[[Host], bool]) -> BoolArray:
        """A mask of the hosts that pass a test of their facts or settings, cached under `key`."""
        if key not in self._masks:
            if len(self._masks) >= _MOST_CACHED_MASKS:
                self._masks.clear()
            self._masks[key] = np.fromiter(map(test, self.rows), dtype=bool, count=len(self.rows))
        return self._masks[key]

    def named(self, names: Iterable[str]) -> BoolArray:
        mask = np.zeros(len(self.rows), dtype=bool)
        mask[[self.by_name[name].row for name in names if name in self.by_name]] = True
        return mask

    def return_probability(self, within_s: FloatArray) -> FloatArray:
        """The chance that each host's owner is back within that host's duration."""
        return self._at(self._p_return, within_s)

    def predicted_load(self, over_s: FloatArray) -> FloatArray:
        """The mean CPU load, without guests, expected over each host's duration."""
        return self._at(self._cpu_ahead, over_s)

    def _at(self, curves: FloatArray, horizons_s: FloatArray) -> FloatArray:
        # Terms ask for the same durations in turn, and so do the tasks of an array.
        if not np.array_equal(horizons_s, self._asked[0]):
            position = np.interp(horizons_s, _HORIZONS, _STEPS)
            step = np.minimum(position.astype(int), len(_HORIZONS) - 2)
            self._asked = np.array(horizons_s), self.index * len(_HORIZONS) + step, position - step
        _, cells, beyond = self._asked
        before = curves.take(cells)
        values: FloatArray = before + beyond * (curves.take(cells + 1) - before)
        return values

    def measure(self, host: Host, measured: HostFacts) -> None:
        facts = host.facts = _with_declared_values(measured, host.config)
        row = host.row
        self.cpus[row], self.memory_mib[row] = facts.cpus, facts.memory_mib
        self.cpu_share[row] = 1 / max(facts.cpus, 1)
        self.memory_share[row] = 1 / max(facts.memory_mib, 1)
        self.gpus[row], self.speed[row] = len(facts.gpus), max(facts.speed, 0.001)
        self.can_checkpoint[row] = facts.checkpoint_problem is None
        self.probed[row] = facts.checkpoint_problem != _UNPROBED
        self._masks.clear()
        self.refresh(host)

    def set_outlook(self, host: Host, outlook: Outlook) -> None:
        host.outlook = outlook
        self._cpu_ahead[host.row] = outlook.cpu_percent[:1] + outlook.cpu_percent
        self._cpu_ahead[host.row] /= 100
        if not host.config.dedicated:
            self._p_return[host.row, 1:] = outlook.p_return

    def refresh(self, host: Host) -> None:
        """Update the columns after a host's sample, health or jobs have changed."""
        row, facts, sample = host.row, host.facts, host.sample
        is_open = host.drained is None and not host.set_aside
        vacant = sample.owner == "absent"
        self.up[row], self.open[row], self.vacant[row] = host.up, is_open, vacant
        self.unclaimed[row] = sample.owner != "claimed"
        cpus = facts.cpus if sample.lend_cpus is None else min(facts.cpus, sample.lend_cpus)
        self.free_cpus[row] = free_cpus = cpus - host.cpus_in_use
        self.usable_cpus[row] = free_cpus if vacant and is_open else 0
        self.jobs[row], self.free_gpus[row] = host.jobs, len(facts.gpus) - len(host.gpus_in_use)

        guests_mib = max(host.memory_in_use_mib, sample.guest_memory_mib)
        others_mib = facts.memory_mib * sample.memory_percent / 100 - sample.guest_memory_mib
        others_mib = max(others_mib, 0)
        # What a dedicated host's own system uses never goes away; a job must not wait for that.
        lent_mib = facts.memory_mib - (0 if host.config.dedicated else others_mib)
        if sample.lend_memory_mib is not None:
            lent_mib = min(lent_mib, sample.lend_memory_mib)
        self.free_memory_mib[row] = lent_mib - guests_mib
        self.memory_load[row] = (others_mib + guests_mib) / max(facts.memory_mib, 1)

        self.other_load[row] = others = max(sample.cpu_percent - sample.guest_cpu_percent, 0) / 100
        self.cpu_load[row] = others + host.cpus_in_use / max(facts.cpus, 1)
        bandwidth = sample.network_mbit_s + sample.network_free_mbit_s
        self.network_load[row] = sample.network_mbit_s / bandwidth if bandwidth else 0
        self.latency_ms[row] = sample.latency_ms


def _with_declared_values(facts: HostFacts, config: HostConfig) -> HostFacts:
    fields = ("ip", "os", "release", "arch", "cpus", "memory_mib", "speed", "mac")
    declared = {name: value for name in fields if (value := getattr(config, name)) is not None}
    if config.gpus is not None:
        declared["gpus"] = (facts.gpus + (Gpu("declared", 0),) * config.gpus)[: config.gpus]
    return replace(facts, **declared)
