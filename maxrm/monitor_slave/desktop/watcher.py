"""Runs in a desktop session, tells the host's slaves when there is input, and puts off sleep."""

import select
import socket
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from maxrm.model.errors import MaxrmError, NotAllowed, Unavailable
from maxrm.model.pools.lending import OwnerStatus
from maxrm.monitor_slave.desktop.selection import open_sensor
from maxrm.monitor_slave.desktop.sensor import CannotSense, interrupt
from maxrm.monitor_slave.desktop.sleep_inhibitor import SleepInhibitor
from maxrm.system.accounts import user_name
from maxrm.system.linux.unix_sockets import peer_credentials
from maxrm.wire.messages import owner
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader, frame

_SEARCH_S, _LONE_SEARCH_S = 10.0, 2.0  # for new slaves, with and without one
_EAGER_SEARCH_S, _EAGER_FOR_S = 0.5, 10.0  # after losing one, which will restart
_REOPEN_PAUSE_S = 1.0


class Watcher:
    """Reports the session's input to monitor slaves. Raises Unavailable if it cannot be sensed.

    It reports to the slaves that run as one of `uids`, or to all if there are none. `log` gets a
    line whenever it finds a slave.
    """

    def __init__(
        self, uids: Collection[int] = (), log: Callable[[str], None] | None = None
    ) -> None:
        self._sensor, self._display = open_sensor()
        self._uids, self._log = uids, log or (lambda _: None)
        self._links: dict[str, socket.socket] = {}
        self._refused: dict[str, str] = {}
        self._newest: tuple[float, float] | None = None  # the idle time, and when it was read
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._inhibitor = SleepInhibitor(self._statuses)
        self._wake_reader, self._wake_writer = socket.socketpair()

    @property
    def sensor(self) -> str:
        return self._sensor.name

    def run(self) -> None:
        """Run until `stop` or the desktop's end. Raises NotAllowed if every slave refuses."""
        sensing = threading.Thread(target=self._sense, daemon=True)
        sensing.start()
        threading.Thread(target=self._inhibitor.run, daemon=True).start()
        try:
            self._keep_links()
        finally:
            self.stop()
            sensing.join()
            for link in (*self._links.values(), self._wake_reader, self._wake_writer):
                link.close()

    def stop(self) -> None:
        self._ended.set()
        self._inhibitor.stop()
        interrupt(self._sensor)
        with suppress(OSError):
            self._wake_writer.shutdown(socket.SHUT_WR)

    def _sense(self) -> None:
        try:
            while not self._ended.is_set():
                timeout_s = 0.0
                with self._sensor.link, suppress(CannotSense, OSError):
                    while not self._ended.is_set():
                        self._publish(self._sensor.wait(timeout_s))
                        timeout_s = owner.WATCHER_HEARTBEAT_S
                self._publish(None)
                if not self._ended.wait(_REOPEN_PAUSE_S):
                    self._sensor, self._display = open_sensor()
        except Unavailable:
            self._log("the desktop has gone")
        finally:
            self.stop()

    def _publish(self, idle_s: float | None) -> None:
        """Send the idle time. None disconnects, so that a failure never looks like idleness."""
        with self._lock:
            self._newest = None if idle_s is None else (idle_s, time.monotonic())
            for link in self._links.values():
                self._send(link)
        self._inhibitor.note_idleness(bool(idle_s))

    def _statuses(self) -> list[OwnerStatus]:
        """Ask each slave that is reported to, on a connection of its own."""
        found = []
        for link in filter(None, map(owner.dial, list(self._links))):
            with link, suppress(MaxrmError):
                found.append(owner.ask(link, owner.GetStatus()))
        return found

    def _send(self, link: socket.socket) -> None:
        with suppress(OSError):
            if self._newest is not None:
                idle_s, at = self._newest
                idle_s = idle_s and idle_s + time.monotonic() - at
                data = frame(owner.Activity(self.sensor, idle_s, self._display))
                if link.send(data, socket.MSG_NOSIGNAL) == len(data):
                    return
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)

    def _keep_links(self) -> None:
        eager_until = 0.0
        while not self._ended.is_set():
            self._find_slaves()
            eager = time.monotonic() < eager_until
            pause_s = _EAGER_SEARCH_S if eager else _SEARCH_S if self._links else _LONE_SEARCH_S
            ready, _, _ = select.select([self._wake_reader, *self._links.values()], [], [], pause_s)
            for name in [name for name, link in self._links.items() if link in ready]:
                self._on_disconnect(name)
                eager_until = time.monotonic() + _EAGER_FOR_S
                self._ended.wait(0.1)
            if self._refused and not self._links:
                raise NotAllowed(next(iter(self._refused.values())))

    def _find_slaves(self) -> None:
        for name in set(owner.listening()) - self._links.keys() - self._refused.keys():
            if (link := owner.dial(name)) is None:
                continue
            uid = peer_credentials(link).uid
            if self._uids and uid not in self._uids:
                link.close()
                continue
            with self._lock:
                self._links[name] = link
                if self._newest is not None:
                    self._send(link)
            self._log(f"reporting {self.sensor} input to the pool of {user_name(uid)}")

    def _on_disconnect(self, name: str) -> None:
        """Close the link, and record a refusal, which is all that a slave ever sends here."""
        with self._lock, self._links.pop(name) as link, suppress(OSError, Malformed):
            for refusal in FrameReader[owner.Refusal](owner.Refusal).feed(link.recv(4096)):
                self._refused[name] = refusal.reason
