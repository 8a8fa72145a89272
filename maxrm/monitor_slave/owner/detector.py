"""Weighs everything that is known of the owner into one finding."""

import math
import time
from typing import NamedTuple

from maxrm.model.pools.deployment import Deployment
from maxrm.monitor_slave.metrics.host import HostMetrics, own_config
from maxrm.monitor_slave.metrics.load import HostReading
from maxrm.monitor_slave.metrics.probes import Mailbox
from maxrm.monitor_slave.metrics.slow_readings import SlowReadings
from maxrm.monitor_slave.metrics.terminals import ACCESS_STEP_S
from maxrm.monitor_slave.owner.desktop_input import DesktopInput
from maxrm.monitor_slave.owner.lending_terms import LendingTerms
from maxrm.monitor_slave.owner.logind import Logind
from maxrm.monitor_slave.owner.presence import (
    ABSENT,
    OwnerFinding,
    SustainedCondition,
    judge_desktops,
)

_LINGER_S = 60.0  # after load or a shortage, so that guests do not come straight back into it
_LEAST_LINGER_S = 7.5  # longer than from one sample to the next
_GPU_BUSY_PERCENT = 30.0
_STUCK_S = 20.0
_ENDINGS = {"sleep": "it went to sleep", "shutdown": "it was shut down"}


class OwnerView(NamedTuple):
    finding: OwnerFinding
    sensor: str = ""
    idle_s: float | None = None
    changes_at: float = math.inf  # by the boot clock, if nothing else happens


class OwnerDetector:
    def __init__(
        self, mailbox: Mailbox, folder: str, deployment: Deployment, host: HostMetrics
    ) -> None:
        self.terms = LendingTerms(folder)
        self.inputs = DesktopInput(mailbox, deployment.config.owner.idle_s)
        self.logind = None if deployment.address.embedded else Logind(mailbox)
        self._host = host
        self._cpu, self._gpu = SustainedCondition(), SustainedCondition()
        self._load_at = 0.0
        self._shortage = (-math.inf, "")
        self.reconfigure(deployment)

    def reconfigure(self, deployment: Deployment) -> None:
        self.config, self._rules = own_config(deployment), deployment.config.owner
        self.inputs.idle_s = self._rules.idle_s

    @property
    def informed(self) -> bool:
        """Whether every sense has had its first word."""
        probes = (self._host.readings, self._host.surroundings, self._host.opt_out)
        asked = self.config.dedicated or self.logind is None or self.logind.asked
        return asked and all(probe.value is not None for probe in probes)

    def view(self, now: float) -> OwnerView:
        reading = self._host.readings.value
        sessions = self.logind.sessions if self.logind else ()
        if reading:
            seated = [each.uid for each in sessions if each.graphical and not each.greeter]
            self._host.logged_in = seated + [terminal.uid for terminal in reading.terminals]
        if self.logind and (ending := self.logind.ending):
            return OwnerView(OwnerFinding("asleep", ending.kind, _ENDINGS[ending.kind]), "logind")
        if self.config.dedicated:
            return OwnerView(ABSENT)
        if reading is None or self._host.readings.stuck(_STUCK_S):
            stuck = OwnerFinding("unknown", "unknown", "its terminals and processes cannot be read")
            return OwnerView(self._kept() or stuck, "none")
        self._learn(reading, now)
        desktops, sensor = judge_desktops(sessions, reading.displays, self.inputs.watches(now))
        present, idle_s, until = self._input(reading, now)
        if self._host.opt_out.value is None or self._host.opt_out.stuck(_STUCK_S):
            desktops = OwnerFinding(
                "unknown", "unknown", "looking for its owner's opt-out file hangs"
            )
        finding = self._kept() or self._short(now) or present or self._busy(now) or desktops
        _, claim_ends_at = self.terms.claim_at(unix_time := time.time())
        ends = (until, now + (claim_ends_at or math.inf) - unix_time)
        return OwnerView(
            finding, sensor, idle_s, min((at for at in ends if at > now), default=math.inf)
        )

    def _learn(self, reading: HostReading, now: float) -> None:
        self.inputs.reach(reading.displays, now)
        if reading.memory_shortage:
            self._shortage = (now, reading.memory_shortage)
        load, most = reading.load, self._rules.cpu_percent
        if load.at == self._load_at:
            return
        self._load_at = load.at
        self._cpu.note(most is not None and (load.owner_cpu_percent or 0.0) > most, now)
        cards = self._host.gpus.value if self._host.gpus else None
        busy = cards is not None and cards.foreign_percent > _GPU_BUSY_PERCENT
        self._gpu.note(most is not None and busy, now)

    def _kept(self) -> OwnerFinding | None:
        path = self._host.opt_out.value
        reason = f"its owner opted out with {path}" if path else self.terms.why_kept(time.time())
        return OwnerFinding("claimed", "claim", reason) if reason else None

    def _short(self, now: float) -> OwnerFinding | None:
        at, reason = self._shortage
        return OwnerFinding("present", "memory", reason) if now - at < self._linger_s else None

    def _input(
        self, reading: HostReading, now: float
    ) -> tuple[OwnerFinding | None, float | None, float]:
        """Whether there was input lately, how long ago, and until when it counts."""
        last, until = self.inputs.latest(now)
        reason = "input on the desktop"
        offset = now - time.time()
        for terminal in reading.terminals:
            at = terminal.input_at + offset
            # A time in the future is from before the clock was set back, and tells nothing.
            if at <= now + 1:
                last = max(last, min(at, now))
                unseen_s = ACCESS_STEP_S - terminal.input_at % ACCESS_STEP_S
                if (ends := at + unseen_s + self._rules.idle_s) > until:
                    until, reason = ends, f"input on the terminal {terminal.name}"
        finding = OwnerFinding("present", "owner", reason) if now < until else None
        return finding, round(now - last, 1) if last > -math.inf else None, until

    def _busy(self, now: float) -> OwnerFinding | None:
        if (self._host.surroundings.value or SlowReadings()).on_battery:
            return OwnerFinding("present", "owner", "it is running on battery")
        for load, part in ((self._cpu, "CPU"), (self._gpu, "GPU")):
            if self._rules.cpu_percent is not None and load.counts(now, self._linger_s):
                return OwnerFinding(
                    "present", "owner", f"work that is not a guest's uses the {part}"
                )
        return None

    @property
    def _linger_s(self) -> float:
        return min(max(self._rules.idle_s, _LEAST_LINGER_S), _LINGER_S)
