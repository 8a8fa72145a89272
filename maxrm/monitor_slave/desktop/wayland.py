"""Input on Wayland, from ext-idle-notify or the older org_kde_kwin_idle."""

import struct
import time

from maxrm.monitor_slave.desktop.sensor import QUIET_MS, CannotSense, dial, read_exactly, readable

_STANDARD, _KDE, _SEAT = "ext_idle_notifier_v1", "org_kde_kwin_idle", "wl_seat"
_DISPLAY, _REGISTRY = 1, 2
_SYNC, _GET_REGISTRY = 0, 1


class WaylandSensor:
    """The compositor does not tell how long it has been idle, so this starts as if after input."""

    name = "wayland"

    def __init__(self, path: str) -> None:
        self.link = dial(path)
        self._last_id = _REGISTRY
        self._free_ids: list[int] = []
        self._globals: list[tuple[str, int, int]] = []  # interface, name, version
        self._quiet_since: dict[int, float | None] = {}  # for each seat's timer
        try:
            self._send(_DISPLAY, _GET_REGISTRY, struct.pack("=I", _REGISTRY))
            self._round_trip()
            self._start_timers()
            self._round_trip()
        except BaseException:
            self.link.close()
            raise

    def wait(self, timeout_s: float) -> float:
        if readable(self.link, timeout_s):
            self._take_event()
        else:
            self._round_trip()
        now = time.clock_gettime(time.CLOCK_BOOTTIME)
        return min(0.0 if at is None else now - at for at in self._quiet_since.values())

    def _start_timers(self) -> None:
        offered = {interface: (name, version) for interface, name, version in self._globals}
        interface = next((each for each in (_STANDARD, _KDE) if each in offered), None)
        if interface is None or _SEAT not in offered:
            raise CannotSense("the Wayland compositor offers no idle protocol")
        name, version = offered[interface]
        # Only the second version goes on timing while a program, such as a film, inhibits idling.
        version = min(version, 2) if interface == _STANDARD else 1
        notifier = self._bind(interface, name, version)
        for name in [name for kind, name, _ in self._globals if kind == _SEAT]:
            seat, timer = self._bind(_SEAT, name, 1), self._new_id()
            self._quiet_since[timer] = None
            if interface == _STANDARD:
                request = 2 if version == 2 else 1
                self._send(notifier, request, struct.pack("=III", timer, QUIET_MS, seat))
            else:
                self._send(notifier, 0, struct.pack("=III", timer, seat, QUIET_MS))

    def _bind(self, interface: str, name: int, version: int) -> int:
        id, text = self._new_id(), interface.encode() + b"\0"
        head = struct.pack("=II", name, len(text)) + text + bytes(-len(text) % 4)
        self._send(_REGISTRY, 0, head + struct.pack("=II", version, id))
        return id

    def _new_id(self) -> int:
        if self._free_ids:
            return self._free_ids.pop()
        self._last_id += 1
        return self._last_id

    def _send(self, target: int, opcode: int, body: bytes) -> None:
        self.link.sendall(struct.pack("=II", target, (8 + len(body)) << 16 | opcode) + body)

    def _round_trip(self) -> None:
        callback = self._new_id()
        self._send(_DISPLAY, _SYNC, struct.pack("=I", callback))
        while callback not in self._free_ids:
            self._take_event()

    def _take_event(self) -> None:
        target, word = struct.unpack("=II", read_exactly(self.link, 8))
        opcode, body = word & 0xFFFF, read_exactly(self.link, (word >> 16) - 8)
        if target == _DISPLAY and opcode == 0:
            message = body[12:].rstrip(b"\0").decode(errors="replace")
            raise CannotSense(f"the Wayland compositor refused a request: {message}")
        if target == _DISPLAY:
            self._free_ids += struct.unpack("=I", body)
        elif target == _REGISTRY and opcode == 0:
            name, size = struct.unpack_from("=II", body)
            (version,) = struct.unpack("=I", body[-4:])
            self._globals.append((body[8 : 7 + size].decode(errors="replace"), name, version))
        elif target in self._quiet_since:
            since = time.clock_gettime(time.CLOCK_BOOTTIME) - QUIET_MS / 1000
            self._quiet_since[target] = since if opcode == 0 else None
