"""ext-idle-notify, against a scripted compositor: Debian 12's sway has only the older protocol."""

import socket
import struct
import threading

import pytest

from maxrm.monitor_slave.desktop.sensor import QUIET_MS, CannotSense
from maxrm.monitor_slave.desktop.wayland import WaylandSensor


class Compositor:
    def __init__(self, path, **offers):
        self.offers, self.bound, self.requests = offers, {}, []
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._serve, daemon=True).start()

    def send(self, target, opcode, body=b""):
        self.link.sendall(struct.pack("=II", target, (8 + len(body)) << 16 | opcode) + body)

    def _serve(self):
        with self._listener:
            self.link, _ = self._listener.accept()
        with self.link, self.link.makefile("rb") as requests:
            while head := requests.read(8):
                target, word = struct.unpack("=II", head)
                body = requests.read((word >> 16) - 8)
                self._answer(target, word & 0xFFFF, struct.unpack(f"={len(body) // 4}I", body))

    def _answer(self, target, opcode, words):
        if (target, opcode) == (1, 1):
            for name, (interface, version) in enumerate(self.offers.items()):
                text = interface.encode() + bytes(4 - len(interface) % 4)
                head = struct.pack("=II", name, len(interface) + 1)
                self.send(words[0], 0, head + text + struct.pack("=I", version))
        elif (target, opcode) == (1, 0):
            self.send(1, 1, struct.pack("=I", words[0]))
        elif target == 2:
            self.bound[words[-1]] = (list(self.offers)[words[0]], words[-2])
        else:
            self.requests.append((self.bound[target], opcode, words))


@pytest.mark.parametrize(("offered", "used"), [(1, 1), (2, 2), (3, 2)])
def test_the_standard_protocol_is_preferred_in_the_version_that_ignores_inhibitors(
    tmp_path, offered, used
):
    offers = {"wl_seat": 7, "org_kde_kwin_idle": 1, "ext_idle_notifier_v1": offered}
    compositor = Compositor(tmp_path / "w", **offers)
    sensor = WaylandSensor(str(tmp_path / "w"))
    with sensor.link:
        ((notifier, opcode, (timer, timeout_ms, seat)),) = compositor.requests
        assert (notifier, opcode, timeout_ms) == (("ext_idle_notifier_v1", used), used, QUIET_MS)
        assert compositor.bound[seat] == ("wl_seat", 1)
        assert sensor.wait(0) == 0
        compositor.send(timer, 0)
        assert sensor.wait(60) >= QUIET_MS / 1000
        compositor.send(timer, 1)
        assert sensor.wait(60) == 0


def test_a_compositor_with_no_idle_protocol_cannot_be_sensed(tmp_path):
    Compositor(tmp_path / "w", wl_seat=7)
    with pytest.raises(CannotSense, match="no idle protocol"):
        WaylandSensor(str(tmp_path / "w"))
