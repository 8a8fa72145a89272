"""The monitor slave's loop. It sends each change to the guests first, and then to the masters."""

import logging
import math
import os

import zmq
from msgspec.structs import replace

from maxrm.model.errors import MaxrmError
from maxrm.model.pools.deployment import Deployment
from maxrm.monitor_slave.guest_history import GuestHistory
from maxrm.monitor_slave.guests import GuestTable
from maxrm.monitor_slave.local_requests import LocalRequestHandler
from maxrm.monitor_slave.local_server import LocalServer
from maxrm.monitor_slave.metrics.host import HostMetrics
from maxrm.monitor_slave.metrics.other_work import OtherWork
from maxrm.monitor_slave.metrics.probes import Mailbox
from maxrm.monitor_slave.owner.detector import OwnerDetector, OwnerView
from maxrm.monitor_slave.uplink import Uplink
from maxrm.wire import stored
from maxrm.wire.messages.monitoring import REPORT_S
from maxrm.wire.messages.owner import HEARTBEAT_S
from maxrm.wire.service_process import ServiceSignals
from maxrm.wire.transport.loop import boot_clock
from maxrm.wire.transport.sockets import Context

# Until watchers and guests have returned to a new slave, a watched desktop looks unknown and a
# job's terminal like the owner's. No verdict is sent meanwhile, so guests stay frozen.
_SETTLING_S = 2.0
# The first report waits this long for the list of GPUs. Without it, jobs that need one are refused.
_FIRST_GPUS_S = 8.0
_LAST_REPORT_S = 0.2  # for the report to leave before the network does
_LATE_S = 1.0

log = logging.getLogger(__name__)


class MonitorSlave:
    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, stored.DEPLOYMENT_FILE)
        deployment: Deployment = stored.load(self._path, Deployment)
        self._deployment = deployment
        self._server = LocalServer(deployment.address.pool_id)
        self._context, self._poller = Context(), zmq.Poller()
        self._uplink = Uplink(self._context, self._poller, deployment)
        self._mailbox = Mailbox()
        self._guests = GuestTable(GuestHistory(folder))
        self._host = HostMetrics(self._mailbox, folder, deployment)
        self._other_work = OtherWork(self._mailbox)
        self._detector = OwnerDetector(self._mailbox, folder, deployment, self._host)
        self._requests = LocalRequestHandler(deployment, self._host, self._detector, self._guests)
        self._settled_at = boot_clock() + _SETTLING_S
        self._gpus_due_at = boot_clock() + _FIRST_GPUS_S
        self._reported: tuple[object, ...] = ()
        self._reported_at = self._asleep_since = -math.inf

    def run(self, signals: ServiceSignals) -> None:
        for fd in (signals.fd, self._mailbox.fd, self._server.fd):
            self._poller.register(fd, zmq.POLLIN)
        wait_s = 0.0
        while True:
            ready = dict(self._poller.poll(math.ceil(1000 * wait_s)))
            if self._mailbox.fd in ready:
                self._mailbox.deliver()
            if self._server.fd in ready:
                for link, message in self._server.events():
                    self._requests.handle(link, message)
                sampler = self._host.sampler
                sampler.roots, sampler.job_uids = self._guests.roots, self._guests.uids
            self._uplink.handle_events(ready)
            if signals.fd in ready:
                if not signals.only_reload():
                    self._guests.history.save()
                    return
                self._reload()
            now = boot_clock()
            wait_s = max(self._decide(now) - now, 0.0)

    def _decide(self, now: float) -> float:
        """Act on the present state, and return when to look again."""
        detector, guests = self._detector, self._guests
        view = detector.view(now)
        self._host.set_pace(len(guests) > 0 and not detector.config.dedicated, now)
        if now < self._settled_at:
            if view.finding.cause in ("unknown", "owner") or not detector.has_all_evidence:
                return self._settled_at
            self._settled_at = now
        reading = self._host.readings.value
        if not detector.config.dedicated:
            shares = reading.load.by_root if reading else {}
            guests.limit(detector.terms.lending, detector.config.owner, shares)
            can_yield = guests.throttle(view.finding, detector.config.owner, self._other_work.cpus)
            self._other_work.follow(can_yield, guests.runners)
        power_event = detector.logind.power_event if detector.logind else None
        deadline_s = max(power_event.deadline - now, 0.0) if power_event else None
        guests.send_verdicts(view.finding, detector.config.owner, deadline_s, now)
        guests.history.save_if_due(now)
        if self._host.gpus and self._host.gpus.value is None and now < self._gpus_due_at:
            report_at = self._gpus_due_at
        else:
            self._report(view, now)
            report_at = self._reported_at + REPORT_S + _LATE_S
        heartbeat_at = now + HEARTBEAT_S / 2 if guests else math.inf
        return min(view.changes_at, heartbeat_at, report_at, self._release_delay_lock(now))

    def _report(self, view: OwnerView, now: float) -> None:
        """Report each new measurement and each change, and by the clock if the probes hang."""
        reading, lending = self._host.readings.value, self._detector.terms.lending
        facts = self._host.facts()
        state = (view.finding, view.sensor, lending, facts, reading and reading.load.at)
        if state == self._reported and now < self._reported_at + REPORT_S + _LATE_S:
            return
        if state[:1] != self._reported[:1]:
            log.info("owner %s: %s", view.finding.state, view.finding.reason or "no sign of one")
        self._reported, self._reported_at = state, now
        sample = replace(
            self._host.sample(),
            owner=view.finding.state,
            reason=view.finding.reason,
            sensor=view.sensor,
            idle_s=view.idle_s,
            latency_ms=self._uplink.latency_ms,
            lend_cpus=lending.cpus,
            lend_memory_mib=lending.memory_mib,
        )
        self._uplink.report(sample, facts)

    def _release_delay_lock(self, now: float) -> float:
        """Release the delay lock once the guests are ready; returns when to look again."""
        logind = self._detector.logind
        if logind is None or logind.power_event is None or not logind.delaying:
            self._asleep_since = -math.inf
            return math.inf
        if self._asleep_since == -math.inf:
            self._asleep_since = now
        ready_at = self._asleep_since + _LAST_REPORT_S if self._guests.all_ready else math.inf
        if now < (release_at := min(ready_at, logind.power_event.deadline)):
            return release_at
        logind.release()
        return math.inf

    def _reload(self) -> None:
        try:
            new: Deployment = stored.load(self._path, Deployment)
        except (MaxrmError, OSError) as error:
            log.error("keeping the old deployment: %s", error)
            return
        old, self._deployment = self._deployment, new
        if (new.address, new.key, new.os_class) != (old.address, old.key, old.os_class):
            self._uplink.close()
            self._uplink = Uplink(self._context, self._poller, new)
        self._requests.deployment = new
        self._host.reconfigure(new)
        self._detector.reconfigure(new)
        self._reported = ()
