"""Gathers the evidence of the owner, and has `sensors` judge it."""

import math
import time
from typing import NamedTuple

from maxrm.model.pools.deployment import Deployment
from maxrm.monitor_slave.metrics.host import HostMetrics, own_config
from maxrm.monitor_slave.metrics.load import HostReading
from maxrm.monitor_slave.metrics.probes import Mailbox, PeriodicProbe
from maxrm.monitor_slave.metrics.slow_readings import SlowReadings
from maxrm.monitor_slave.metrics.terminals import ACCESS_STEP_S
from maxrm.monitor_slave.owner.desktop_input import DesktopInput
from maxrm.monitor_slave.owner.lending_terms import LendingTerms
from maxrm.monitor_slave.owner.logind import Logind
from maxrm.monitor_slave.owner.opt_out import OptOut
from maxrm.monitor_slave.owner.presence import (
    ABSENT,
    OwnerFinding,
    SustainedCondition,
    judge_desktops,
)
from maxrm.monitor_slave.owner.sensors import OwnerEvidence, judge
from maxrm.wire.messages.monitoring import REPORT_S

_LINGER_S = 60.0  # load or a shortage counts this long, so that guests do not return at once
_MIN_LINGER_S = 7.5  # longer than from one sample to the next
_GPU_BUSY_PERCENT = 30.0
_STUCK_S = 20.0
_POWER_REASONS = {"sleep": "it went to sleep", "shutdown": "it was shut down"}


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
        self._opt_out = OptOut(own_config(deployment).owner)
        self._opt_out_path = PeriodicProbe(mailbox, self._opt_out.find, REPORT_S)
        self._cpu, self._gpu = SustainedCondition(), SustainedCondition()
        self._load_at = 0.0
        self._shortage = (-math.inf, "")
        self.config, self._rules = own_config(deployment), deployment.config.owner

    def reconfigure(self, deployment: Deployment) -> None:
        self.config, self._rules = own_config(deployment), deployment.config.owner
        self.inputs.idle_s, self._opt_out.owner = self._rules.idle_s, self.config.owner
        self._opt_out_path.run_now()

    @property
    def has_all_evidence(self) -> bool:
        """Whether every source of evidence has reported at least once."""
        probes = (self._host.readings, self._host.slow_readings, self._opt_out_path)
        has_reported = self.config.dedicated or self.logind is None or self.logind.has_reported
        return has_reported and all(probe.value is not None for probe in probes)

    def view(self, now: float) -> OwnerView:
        reading = self._host.readings.value
        sessions = self.logind.sessions if self.logind else ()
        if reading:
            desktop_uids = [each.uid for each in sessions if each.graphical and not each.greeter]
            self._host.logged_in = desktop_uids + [terminal.uid for terminal in reading.terminals]
        if self.logind and (power_event := self.logind.power_event):
            return OwnerView(
                OwnerFinding("asleep", power_event.kind, _POWER_REASONS[power_event.kind]), "logind"
            )
        if self.config.dedicated:
            return OwnerView(ABSENT)
        unix_time = time.time()
        opt_out_path, claim = self._opt_out_path.value or "", self.terms.why_kept(unix_time)
        if reading is None or self._host.readings.stuck(_STUCK_S):
            problem = "its terminals and processes cannot be read"
            return OwnerView(
                judge(OwnerEvidence(opt_out_path, claim, failed_probe=problem)), "none"
            )
        self._note_reading(reading, now)
        desktops, sensor = judge_desktops(sessions, reading.displays, self.inputs.watches(now))
        recent_input, idle_s, until = self._recent_input(reading, now)
        hangs = self._opt_out_path.value is None or self._opt_out_path.stuck(_STUCK_S)
        evidence = OwnerEvidence(
            opt_out_path=opt_out_path,
            claim=claim,
            memory_shortage=self._recent_shortage(now),
            recent_input=recent_input,
            busy_device=self._busy_device(now),
            slow_readings=self._host.slow_readings.value or SlowReadings(),
            failed_probe="looking for its owner's opt-out file hangs" if hangs else "",
            unwatched_desktops=desktops,
        )
        _, claim_ends_at = self.terms.claim_at(unix_time)
        ends = (until, now + (claim_ends_at or math.inf) - unix_time)
        changes_at = min((at for at in ends if at > now), default=math.inf)
        return OwnerView(judge(evidence), sensor, idle_s, changes_at)

    def _note_reading(self, reading: HostReading, now: float) -> None:
        self.inputs.watch_displays(reading.displays, now)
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

    def _recent_shortage(self, now: float) -> str:
        at, reason = self._shortage
        return reason if now - at < self._linger_s else ""

    def _recent_input(self, reading: HostReading, now: float) -> tuple[str, float | None, float]:
        """Where there was input that still counts, the idle time, and until when it counts."""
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
        idle_s = round(now - last, 1) if last > -math.inf else None
        return reason if now < until else "", idle_s, until

    def _busy_device(self, now: float) -> str:
        for load, device in ((self._cpu, "CPU"), (self._gpu, "GPU")):
            if self._rules.cpu_percent is not None and load.counts(now, self._linger_s):
                return device
        return ""

    @property
    def _linger_s(self) -> float:
        return min(max(self._rules.idle_s, _MIN_LINGER_S), _LINGER_S)
