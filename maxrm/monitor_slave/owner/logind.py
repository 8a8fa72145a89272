"""What logind knows of the sessions, and its delay lock on sleep and shutdown."""

import logging
import os
import threading
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from maxrm.monitor_slave.desktop.sensor import CannotSense
from maxrm.monitor_slave.metrics.probes import Mailbox
from maxrm.wire.transport.loop import boot_clock

if TYPE_CHECKING:
    from maxrm.monitor_slave.desktop.bus import Bus

_SERVICE, _PATH = "org.freedesktop.login1", "/org/freedesktop/login1"
_MANAGER, _SESSION = f"{_SERVICE}.Manager", f"{_SERVICE}.Session"
_SOCKETS = ("/run/dbus/system_bus_socket", "/var/run/dbus/system_bus_socket")
_RETRY_S = 5.0
_REFRESH_S = 30.0  # a logout that leaves processes behind is not signalled
_MARGIN_S = 0.3
_POWER_SIGNALS: dict[str, Literal["sleep", "shutdown"]] = {
    "PrepareForSleep": "sleep",
    "PrepareForShutdown": "shutdown",
}

log = logging.getLogger(__name__)


class LoginSession(NamedTuple):
    """`hints` is whether the session's desktop has ever told logind that it was idle or locked."""

    uid: int
    user: str
    graphical: bool = True
    display: str = ""
    greeter: bool = False
    active: bool = True
    locked: bool = False
    idle: bool = False
    hints: bool = False


class PowerEvent(NamedTuple):
    """The host is about to sleep or shut down."""

    kind: Literal["sleep", "shutdown"]
    deadline: float  # by the boot clock


class Logind:
    """Follows logind in a thread. Its attributes change only in the slave's loop."""

    def __init__(self, mailbox: Mailbox) -> None:
        self.has_reported = False
        self.sessions: tuple[LoginSession, ...] = ()
        self.power_event: PowerEvent | None = None
        self._mailbox = mailbox
        self._locks: list[int] = []
        self._hinting: set[str] = set()
        threading.Thread(target=self._follow_always, daemon=True).start()

    @property
    def delaying(self) -> bool:
        return self.power_event is not None and bool(self._locks)

    def release(self) -> None:
        """Let the host sleep or shut down."""
        self._hold([])

    def _hold(self, locks: list[int]) -> None:
        for lock in self._locks:
            os.close(lock)
        self._locks = locks

    def _set(self, **values: Any) -> None:
        self._mailbox.post(lambda: vars(self).update(values, has_reported=True))

    def _follow_always(self) -> None:
        last_problem = None
        while True:
            problem = ""
            if os.environ.get("DBUS_SYSTEM_BUS_ADDRESS") or any(map(os.path.exists, _SOCKETS)):
                try:
                    self._follow()
                except (CannotSense, OSError, LookupError, ValueError) as error:
                    problem = str(error) or "it does not answer"
            if problem != last_problem or problem:
                self._set(sessions=())
            if problem and problem != last_problem:
                log.info("going on without logind: %s", problem)
            last_problem = problem
            time.sleep(_RETRY_S)

    def _follow(self) -> None:
        from maxrm.monitor_slave.desktop.bus import Bus

        bus = Bus("SYSTEM", _SERVICE)
        with bus.link:
            manager = bus.properties(_PATH, _MANAGER)
            delay_s = max(manager.get("InhibitDelayMaxUSec", 5e6) / 1e6 - _MARGIN_S, 0.0)
            if not manager.get("PreparingForSleep") and not manager.get("PreparingForShutdown"):
                self._take_delay_locks(bus)
            while True:
                self._set(sessions=self._sessions(bus))
                signal = bus.next_signal(_REFRESH_S)
                while signal:
                    name, body = signal
                    if name in _POWER_SIGNALS and body[0]:
                        self._set(
                            power_event=PowerEvent(_POWER_SIGNALS[name], boot_clock() + delay_s)
                        )
                    elif name in _POWER_SIGNALS:
                        self._take_delay_locks(bus)
                    signal = bus.next_signal(0)

    def _take_delay_locks(self, bus: "Bus") -> None:
        from maxrm.monitor_slave.desktop.bus import BusError

        self._mailbox.post(partial(setattr, self, "power_event", None))
        locks = []
        # logind 252 checks one lock for both against the lid switch's policy, which refuses it.
        for what in _POWER_SIGNALS.values():
            request = (what, "maxrm", "Saving guest jobs", "delay")
            try:
                locks.append(bus.call(_PATH, _MANAGER, "Inhibit", "ssss", *request)[0].to_raw_fd())
            except BusError as error:
                log.warning("guests get no time before a %s: %s", what, error)
        self._mailbox.post(partial(self._hold, locks))

    def _sessions(self, bus: "Bus") -> tuple[LoginSession, ...]:
        from maxrm.monitor_slave.desktop.bus import BusError

        found = {}
        for *_, path in bus.call(_PATH, _MANAGER, "ListSessions")[0]:
            with suppress(BusError):  # it has just ended
                found[path] = bus.properties(path, _SESSION)
        hinting = {path for path, facts in found.items() if _gives_hints(facts)}
        self._hinting = hinting | self._hinting & found.keys()
        return tuple(
            _session(facts, path in self._hinting)
            for path, facts in found.items()
            if facts["State"] != "closing"
        )


def _gives_hints(facts: dict[str, Any]) -> bool:
    return bool(facts["IdleHint"] or facts["IdleSinceHint"] or facts.get("LockedHint"))


def _session(facts: dict[str, Any], hints: bool) -> LoginSession:
    return LoginSession(
        uid=facts["User"][0],
        user=facts["Name"],
        graphical=facts["Type"] in ("x11", "wayland", "mir") and facts["Class"] != "background",
        display=facts["Display"],
        greeter=facts["Class"] in ("greeter", "lock-screen"),
        active=facts["Active"],
        locked=facts.get("LockedHint", False),
        idle=facts["IdleHint"],
        hints=hints,
    )
