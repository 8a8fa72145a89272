"""The monitor master: collects one class's reports, learns from them, and passes them on."""

import logging
import os
import time
from contextlib import suppress

import zmq

from maxrm.model.errors import InvalidInput, MaxrmError, Unavailable
from maxrm.model.pools.deployment import Deployment, SchedulerSecrets
from maxrm.monitor_master.curve_store import CurveStore
from maxrm.monitor_master.report_table import ReportTable
from maxrm.wire import stored
from maxrm.wire.messages import monitoring
from maxrm.wire.messages.monitoring import (
    AskCurves,
    AskForecast,
    Entries,
    Follow,
    HostEntry,
    Report,
)
from maxrm.wire.service_process import ServiceSignals
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.sockets import (
    Context,
    CurveAuthenticator,
    receive_authenticated,
    server_socket,
)

_BATCH = 200
_FLUSH_S = 0.25  # routine samples wait this long, so that a scheduler wakes rarely
# Waking for each report costs more than the report, so a large class lets a few gather.
_GATHER_S_PER_HOST, _LONGEST_GATHER_S = 4e-6, 0.02
_FOLLOWER_GONE_S = 20.0
_QUIET_REFRESH_S = 60.0
_PART_BYTES = 8 * 1024 * 1024

log = logging.getLogger(__name__)


class MonitorMaster:
    def __init__(self, folder: str, os_class: str) -> None:
        self._folder, self._os_class = folder, os_class
        deployment, self._secrets = self._read_deployment()
        self._context = Context()
        self._doorkeeper = CurveAuthenticator(self._context, self._knows)
        self._socket = server_socket(self._context, self._secrets.server)
        self._socket.router_mandatory = True
        address = monitoring.endpoint(deployment, os_class, None)
        try:
            self._socket.bind(address)
        except zmq.ZMQError as error:
            raise Unavailable(
                f"cannot listen on {address} ({error.strerror}); give the pool another port"
            ) from None
        self._table = ReportTable()
        self._archive = CurveStore(folder, deployment, os_class)
        self._followers: dict[bytes, float] = {}  # when each was last heard
        self._questions: list[tuple[bytes, AskForecast]] = []
        self._quiet_start_at: float | None = None
        self._flush_at = self._quiet_due = self._complain_at = 0.0

    def run(self, signals: ServiceSignals) -> None:
        poller = zmq.Poller()
        for source in (self._socket, self._doorkeeper.socket, signals.fd):
            poller.register(source, zmq.POLLIN)
        while True:
            ready = dict(poller.poll(round(1000 * self._wait_s())))
            if signals.fd in ready:
                if not signals.only_reload():
                    break
                self._reload()
            if self._doorkeeper.socket in ready:
                self._doorkeeper.answer()
            drained = self._take_messages()
            self._upkeep(time.monotonic())
            if drained and not self._table.behind:
                time.sleep(min(len(self._table) * _GATHER_S_PER_HOST, _LONGEST_GATHER_S))
        if self._table.curves is not None:
            self._archive.save(self._table.curves, wait=True)

    def _wait_s(self) -> float:
        if self._table.behind:
            return 0.0
        return _FLUSH_S if self._table.changed or self._table.curves is None else 2.0

    def _read_deployment(self) -> tuple[Deployment, SchedulerSecrets]:
        path = os.path.join(self._folder, stored.DEPLOYMENT_FILE)
        deployment: Deployment = stored.load(path, Deployment)
        if deployment.secrets is None:
            raise InvalidInput(f"{deployment.host} is not a scheduler host; run maxrm up again")
        if self._os_class not in deployment.os_classes:
            known = ", ".join(deployment.os_classes)
            raise InvalidInput(f"the pool has no class {self._os_class!r}, only {known}")
        return deployment, deployment.secrets

    def _reload(self) -> None:
        try:
            _, self._secrets = self._read_deployment()
        except (MaxrmError, OSError) as error:
            log.error("keeping the old deployment: %s", error)
        self._table.keep_only(set(self._secrets.slave_keys.values()))

    def _knows(self, key: str) -> bool:
        return key in self._secrets.slave_keys or key == self._secrets.server.public

    def _take_messages(self) -> bool:
        """False if more may be waiting."""
        for _ in range(_BATCH):
            if (received := receive_authenticated(self._socket)) is None:
                return True
            peer, key, body = received
            host = self._secrets.slave_keys.get(key)
            try:
                if host is not None:
                    report: Report = decode(body, Report)
                    stored.refuse_newer("its report", report.version, monitoring.VERSION)
                    self._take_report(peer, host, report)
                elif key == self._secrets.server.public:
                    request: monitoring.FromService = decode(body, monitoring.FromService)
                    stored.refuse_newer("its request", request.version, monitoring.VERSION)
                    self._take_request(peer, request)
            except MaxrmError as error:
                if (now := time.monotonic()) >= self._complain_at:
                    self._complain_at = now + 60
                    log.warning("ignoring %s: %s", host or "a scheduler", error)
        return False

    def _take_report(self, peer: bytes, host: str, report: Report) -> None:
        if report.clock is not None:
            self._send(peer, encode(monitoring.Echo(report.clock)))
        if not self._table.take(host, report, time.monotonic(), time.time()):
            self._send(peer, encode(monitoring.WantFacts()))

    def _take_request(self, peer: bytes, request: monitoring.FromService) -> None:
        match request:
            case Follow():
                new, now = peer not in self._followers, time.monotonic()
                self._followers[peer] = now
                if new:
                    self._publish([peer], self._table.everything(now))
                pulse = monitoring.Pulse(len(self._table), self._quiet_start_at)
                self._send(peer, encode(pulse))
            case AskForecast():
                self._archive.hurry()
                self._questions.append((peer, request))
            case AskCurves():
                curves = self._table.curves
                data = curves.dump() if curves is not None and curves.hosts() else b""
                for start in range(0, len(data) or 1, _PART_BYTES):
                    end = start + _PART_BYTES
                    part = monitoring.CurvesPart(data[start:end], end >= len(data))
                    self._send(peer, encode(part))

    def _upkeep(self, now: float) -> None:
        table = self._table
        if table.urgent or (table.changed and now >= self._flush_at):
            self._flush_at = now + _FLUSH_S
            followers = self._followers.items()
            self._followers = {peer: at for peer, at in followers if now - at < _FOLLOWER_GONE_S}
            self._publish(list(self._followers), table.changes(now))
        if table.curves is None and (loaded := self._archive.loaded()) is not None:
            table.curves = loaded
            table.keep_only(set(self._secrets.slave_keys.values()))
        if (curves := table.curves) is None:
            return
        while self._questions:
            peer, question = self._questions.pop(0)
            known = question.host in table or question.host in curves.hosts()
            forecast = curves.forecast(question.host, time.time()) if known else None
            self._send(peer, encode(monitoring.Forecast(question.id, forecast)))
        table.refresh_outlooks(now, time.time())
        if now >= self._quiet_due:
            self._quiet_due = now + _QUIET_REFRESH_S
            self._quiet_start_at = curves.quiet_start(time.time())
        self._archive.save_if_due(curves, now)

    def _publish(self, peers: list[bytes], entries: list[HostEntry]) -> None:
        for start in range(0, len(entries) if peers else 0, _BATCH):
            body = encode(Entries(entries[start : start + _BATCH]))
            for peer in peers:
                self._send(peer, body)

    def _send(self, peer: bytes, body: bytes) -> None:
        with suppress(zmq.ZMQError):
            self._socket.send_multipart([peer, body], zmq.NOBLOCK)
            return
        # A follower that missed something starts afresh with its next Follow.
        self._followers.pop(peer, None)
