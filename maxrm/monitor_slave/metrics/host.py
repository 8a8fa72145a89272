"""The probes of this host, and the facts and samples that they add up to."""

import shutil

from msgspec.structs import replace

from maxrm.model.hosts import Gpu, HostFacts, HostSample
from maxrm.model.pools.config import HostConfig
from maxrm.model.pools.deployment import Deployment
from maxrm.monitor_slave.metrics import gpu
from maxrm.monitor_slave.metrics.facts import (
    Interface,
    SpeedIndex,
    find_interface,
    probe_checkpointing,
    quick_facts,
)
from maxrm.monitor_slave.metrics.load import Sampler
from maxrm.monitor_slave.metrics.probes import Mailbox, PeriodicProbe
from maxrm.monitor_slave.metrics.slow_readings import SlowReadings, take_slow_readings
from maxrm.system.linux import proc
from maxrm.wire.messages.monitoring import REPORT_S

_DAY_S = 86_400.0
_CHECKPOINT_PROBE_S = 6 * 3600.0
_FIRST_SPEED_S = 60.0  # the host may be busy at the start, sharing its cores' caches
_GPU_S, _GPU_WITH_GUESTS_S = 60.0, 10.0  # each reading starts a program
_EMBEDDED_DELAY_S = 2.0  # the pool's first job is waiting for the CPU


def own_config(deployment: Deployment) -> HostConfig:
    found = (host for host in deployment.config.hosts if host.name == deployment.host)
    return next(found, HostConfig(name=deployment.host, dedicated=deployment.address.embedded))


class HostMetrics:
    def __init__(self, mailbox: Mailbox, folder: str, deployment: Deployment) -> None:
        config, embedded = own_config(deployment), deployment.address.embedded
        self._facts = quick_facts(deployment.host)
        self._first_interface = find_interface()
        self._towards = None if embedded else next(iter(deployment.address.schedulers.values()))
        self._speed = SpeedIndex(folder)
        self.sampler = Sampler(REPORT_S, self._first_interface.name, not config.dedicated)
        self._fast_until = 0.0
        self.logged_in: list[int] = []
        self.readings = PeriodicProbe(mailbox, self.sampler.read, 1.0)
        self.slow_readings = PeriodicProbe(
            mailbox, lambda: take_slow_readings(folder, self.logged_in), REPORT_S
        )
        self.gpus = (
            PeriodicProbe(mailbox, self._read_gpus, _GPU_S) if shutil.which(gpu.PROGRAM) else None
        )
        delay_s = _EMBEDDED_DELAY_S if embedded else 0.0
        self._interface = PeriodicProbe(mailbox, self._find_interface, 60.0)
        self._checkpointing = PeriodicProbe(
            mailbox, probe_checkpointing, _CHECKPOINT_PROBE_S, delay_s
        )
        self._speeds = PeriodicProbe(mailbox, self._speed.measure, _FIRST_SPEED_S, delay_s, _DAY_S)

    def reconfigure(self, deployment: Deployment) -> None:
        self.sampler.desktops = not own_config(deployment).dedicated
        self.sampler.hurry()
        for probe in (self.readings, self.slow_readings, self._checkpointing):
            probe.run_now()

    def set_pace(self, has_guests: bool, now: float) -> None:
        """Measure more often while there are guests to stop, and in the gaps between short ones."""
        if has_guests:
            self._fast_until = now + REPORT_S
        is_fast = now < self._fast_until
        starting = self.readings.value is None or self.readings.value.load.first
        self.readings.set_period(1.0 if starting or is_fast else REPORT_S)
        if self.gpus:
            self.gpus.set_period(_GPU_WITH_GUESTS_S if is_fast else _GPU_S)

    def facts(self) -> HostFacts:
        interface = self._interface.value or self._first_interface
        checkpointing = self._checkpointing.value
        return replace(
            self._facts,
            ip=interface.ip,
            mac=interface.mac,
            speed=self._speeds.value or self._speed.best or self._facts.speed,
            gpus=tuple(Gpu(card.name, card.memory_mib) for card in self._cards()),
            checkpoint_problem=(
                checkpointing.problem if checkpointing else self._facts.checkpoint_problem
            ),
        )

    def sample(self) -> HostSample:
        """The measurements, with the fields about the owner left empty."""
        slow = self.slow_readings.value or SlowReadings()
        sample = HostSample(disk_free_mib=slow.disk_free_mib, users=slow.users, gpus=self._cards())
        if self.readings.value is None:
            return sample
        load = self.readings.value.load
        capacity = (self._interface.value or self._first_interface).mbit_s
        return replace(
            sample,
            cpu_percent=load.cpu_percent,
            guest_cpu_percent=load.guests.cpu_percent,
            memory_percent=load.memory_percent,
            guest_memory_mib=load.guests.memory_mib,
            network_mbit_s=load.network_mbit_s,
            network_free_mbit_s=round(max(capacity - load.network_mbit_s, 0.0), 2),
            processes=load.processes,
        )

    def _cards(self) -> tuple[Gpu, ...]:
        return self.gpus.value.gpus if self.gpus and self.gpus.value else ()

    def _find_interface(self) -> Interface:
        interface = find_interface(self._towards)
        self.sampler.interface = interface.name
        return interface

    def _read_gpus(self) -> gpu.GpuReading:
        return gpu.read_gpus(lambda pid: proc.descends_from(pid, self.sampler.roots))
