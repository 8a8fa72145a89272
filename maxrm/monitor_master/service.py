"""The monitor master's main loop: it collects reports, learns from them, and passes them on."""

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
# Waking up costs more than handling a report, so a large class sleeps while a few arrive.
_GATHER_S_PER_HOST, _LONGEST_GATHER_S = 4e-6, 0.02
_SUBSCRIBER_TIMEOUT_S = 20.0
_QUIET_REFRESH_S = 60.0
_PART_BYTES = 8 * 1024 * 1024

log = logging.getLogger(__name__)


class MonitorMaster:
    def __init__(self, folder: str, os_class: str) -> None:
        self._folder, self._os_class = folder, os_class
        deployment, self._secrets = self._read_deployment()
        self._context = Context()
        self._authenticator = CurveAuthenticator(self._context, self._is_known_key)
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
        self._store = CurveStore(folder, deployment, os_class)
        self._subscribers: dict[bytes, float] = {}  # schedulers, and when each last sent Follow
        self._forecast_requests: list[tuple[bytes, AskForecast]] = []
        self._quiet_start_at: float | None = None
        self._flush_at = self._quiet_due = self._warn_at = 0.0

    def run(self, signals: ServiceSignals) -> None:
        poller = zmq.Poller()
        for source in (self._socket, self._authenticator.socket, signals.fd):
            poller.register(source, zmq.POLLIN)
        while True:
            ready = dict(poller.poll(round(1000 * self._wait_s())))
            if signals.fd in ready:
                if not signals.only_reload():
                    break
                self._reload()
            if self._authenticator.socket in ready:
                self._authenticator.answer()
            drained = self._receive_messages()
            self._do_periodic_work(time.monotonic())
            if drained and not self._table.has_stale_outlooks:
                time.sleep(min(len(self._table) * _GATHER_S_PER_HOST, _LONGEST_GATHER_S))
        if self._table.curves is not None:
            self._store.save(self._table.curves, wait=True)

    def _wait_s(self) -> float:
        if self._table.has_stale_outlooks:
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

    def _is_known_key(self, key: str) -> bool:
        return key in self._secrets.slave_keys or key == self._secrets.server.public

    def _receive_messages(self) -> bool:
        """Handle a batch of messages. Returns False if more may be waiting."""
        for _ in range(_BATCH):
            if (received := receive_authenticated(self._socket)) is None:
                return True
            peer, key, body = received
            host = self._secrets.slave_keys.get(key)
            try:
                if host is not None:
                    report: Report = decode(body, Report)
                    stored.refuse_newer("its report", report.version, monitoring.VERSION)
                    self._handle_report(peer, host, report)
                elif key == self._secrets.server.public:
                    request: monitoring.FromService = decode(body, monitoring.FromService)
                    stored.refuse_newer("its request", request.version, monitoring.VERSION)
                    self._handle_request(peer, request)
            except MaxrmError as error:
                if (now := time.monotonic()) >= self._warn_at:
                    self._warn_at = now + 60
                    log.warning("ignoring %s: %s", host or "a scheduler", error)
        return False

    def _handle_report(self, peer: bytes, host: str, report: Report) -> None:
        if report.clock is not None:
            self._send(peer, encode(monitoring.Echo(report.clock)))
        if not self._table.add(host, report, time.monotonic(), time.time()):
            self._send(peer, encode(monitoring.WantFacts()))

    def _handle_request(self, peer: bytes, request: monitoring.FromService) -> None:
        match request:
            case Follow():
                new, now = peer not in self._subscribers, time.monotonic()
                self._subscribers[peer] = now
                if new:
                    self._publish([peer], self._table.everything(now))
                pulse = monitoring.Pulse(len(self._table), self._quiet_start_at)
                self._send(peer, encode(pulse))
            case AskForecast():
                self._store.load_now()
                self._forecast_requests.append((peer, request))
            case AskCurves():
                curves = self._table.curves
                data = curves.dump() if curves is not None and curves.hosts() else b""
                for start in range(0, len(data) or 1, _PART_BYTES):
                    end = start + _PART_BYTES
                    part = monitoring.CurvesPart(data[start:end], end >= len(data))
                    self._send(peer, encode(part))

    def _do_periodic_work(self, now: float) -> None:
        table = self._table
        if table.urgent or (table.changed and now >= self._flush_at):
            self._flush_at = now + _FLUSH_S
            subscribers = self._subscribers.items()
            self._subscribers = {
                peer: at for peer, at in subscribers if now - at < _SUBSCRIBER_TIMEOUT_S
            }
            self._publish(list(self._subscribers), table.changes(now))
        if table.curves is None and (loaded := self._store.loaded()) is not None:
            table.curves = loaded
            table.keep_only(set(self._secrets.slave_keys.values()))
        if (curves := table.curves) is None:
            return
        while self._forecast_requests:
            peer, asked = self._forecast_requests.pop(0)
            known = asked.host in table or asked.host in curves.hosts()
            forecast = curves.forecast(asked.host, time.time()) if known else None
            self._send(peer, encode(monitoring.Forecast(asked.id, forecast)))
        table.refresh_outlooks(now, time.time())
        if now >= self._quiet_due:
            self._quiet_due = now + _QUIET_REFRESH_S
            self._quiet_start_at = curves.quiet_start(time.time())
        self._store.save_if_due(curves, now)

    def _publish(self, peers: list[bytes], entries: list[HostEntry]) -> None:
        for start in range(0, len(entries) if peers else 0, _BATCH):
            body = encode(Entries(entries[start : start + _BATCH]))
            for peer in peers:
                self._send(peer, body)

    def _send(self, peer: bytes, body: bytes) -> None:
        with suppress(zmq.ZMQError):
            self._socket.send_multipart([peer, body], zmq.NOBLOCK)
            return
        # A subscriber that missed a message is sent everything again after its next Follow.
        self._subscribers.pop(peer, None)
