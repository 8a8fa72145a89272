"""A scheduler's connections to all monitor masters. Nothing here blocks, or imports numpy."""

import itertools
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import zmq

from maxrm.model.errors import InvalidInput, MaxrmError
from maxrm.model.forecast import HostForecast
from maxrm.model.hosts import HostReport
from maxrm.model.pools.deployment import Deployment
from maxrm.model.status import MonitorHealth
from maxrm.monitor_master.merge import NO_REPORTS, ReportMerger
from maxrm.wire.messages import monitoring
from maxrm.wire.stored import refuse_newer
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.sockets import Context, Socket, client_socket

_FOLLOW_S = 1.0
_MASTER_TIMEOUT_S = 5.0
_FORECAST_TIMEOUT_S = 15.0
_MAX_MESSAGES = 4  # from one master at a time; each holds up to 200 hosts

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _MasterConnection:
    host: str
    os_class: str
    socket: Socket
    received_at: float = float("-inf")
    pulse: monitoring.Pulse | None = None

    def alive(self) -> bool:
        return time.monotonic() - self.received_at < _MASTER_TIMEOUT_S

    def send(self, message: monitoring.FromService) -> None:
        with suppress(zmq.Again):
            self.socket.send(encode(message), zmq.NOBLOCK)


@dataclass(slots=True)
class _PendingForecast:
    reply: Callable[[HostForecast | None], None]
    deadline: float
    unanswered: int


class MonitorFeed:
    """Poll `sockets`, call `receive` when one is readable, and `tick` a few times a second."""

    def __init__(self, context: Context, deployment: Deployment) -> None:
        if deployment.secrets is None:
            raise InvalidInput(f"{deployment.host} is not a scheduler host; run maxrm up again")
        key, address = deployment.secrets.server, deployment.address
        self._masters: list[_MasterConnection] = []
        for os_class in deployment.os_classes:
            for host in address.schedulers or [deployment.host]:
                socket = client_socket(context, key, address.server_key)
                socket.sndhwm = 100
                if address.embedded:
                    socket.reconnect_ivl, socket.reconnect_ivl_max = 10, 0
                socket.connect(monitoring.endpoint(deployment, os_class, host))
                self._masters.append(_MasterConnection(host, os_class, socket))
        self._merger = ReportMerger()
        self._forecasts: dict[int, _PendingForecast] = {}
        self._ids = itertools.count()
        self._ticked_at = self._follow_at = self._expire_from = time.monotonic()
        self.tick()

    def sockets(self) -> list[Socket]:
        return [master.socket for master in self._masters]

    def receive(self) -> list[HostReport]:
        """Some of the waiting reports; a socket stays readable while it has more."""
        reports: list[HostReport] = []
        for master in self._masters:
            for _ in range(_MAX_MESSAGES):
                try:
                    body = master.socket.recv(zmq.NOBLOCK)
                    message: monitoring.ToFollower = decode(body, monitoring.ToFollower)
                    refuse_newer("its message", message.version, monitoring.VERSION)
                except zmq.Again:
                    break
                except MaxrmError as error:
                    log.warning("ignoring the monitor master on %s: %s", master.host, error)
                else:
                    reports += self._handle(master, message)
        return reports

    def tick(self) -> list[HostReport]:
        """Renew the subscriptions. Returns a report for each host that has just fallen silent."""
        now = time.monotonic()
        if now - self._ticked_at > _MASTER_TIMEOUT_S:
            # This process was stalled, so the hosts may only seem to be silent.
            self._expire_from = now + _MASTER_TIMEOUT_S
        self._ticked_at = now
        if now < self._follow_at:
            return []
        self._follow_at = now + _FOLLOW_S
        for master in self._masters:
            master.send(monitoring.Follow())
        for id in [id for id, pending in self._forecasts.items() if now > pending.deadline]:
            self._forecasts.pop(id).reply(None)
        if now < self._expire_from:
            return []
        any_alive = any(master.alive() for master in self._masters)
        return self._merger.expire(now, NO_REPORTS if any_alive else "no monitor master answers")

    def health(self) -> list[MonitorHealth]:
        return [MonitorHealth(each.host, each.os_class, each.alive()) for each in self._masters]

    @property
    def quiet_start_at(self) -> float | None:
        """When the quiet hours next begin, or now if they have begun. The largest class decides."""
        found = [
            (master.alive(), master.pulse.hosts, master.pulse.quiet_start_at)
            for master in self._masters
            if master.pulse and master.pulse.quiet_start_at is not None
        ]
        return max(max(found)[2], time.time()) if found else None

    def ask_forecast(self, host: str, reply: Callable[[HostForecast | None], None]) -> None:
        """`reply` is called once: with None if no master knows the host, or none answers."""
        asked = [master for master in self._masters if master.alive()] or self._masters
        id = next(self._ids)
        deadline = time.monotonic() + _FORECAST_TIMEOUT_S
        self._forecasts[id] = _PendingForecast(reply, deadline, len(asked))
        for master in asked:
            master.send(monitoring.AskForecast(id, host))

    def close(self) -> None:
        for master in self._masters:
            master.socket.close()
        while self._forecasts:
            self._forecasts.popitem()[1].reply(None)

    def _handle(
        self, master: _MasterConnection, message: monitoring.ToFollower
    ) -> list[HostReport]:
        now = master.received_at = time.monotonic()
        if isinstance(message, monitoring.Entries):
            return [new for entry in message.entries if (new := self._merger.add(entry, now))]
        if isinstance(message, monitoring.Pulse):
            master.pulse = message
        elif pending := self._forecasts.get(message.id):
            pending.unanswered -= 1
            if message.forecast is not None or not pending.unanswered:
                self._forecasts.pop(message.id).reply(message.forecast)
        return []
