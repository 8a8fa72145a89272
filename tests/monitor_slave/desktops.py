"""Real desktops on a test host, run by the account `owner`."""

import subprocess
import sys

from tests.monitor_slave.harness import LineProcess
from tests.rig import USERS, eventually

_RUNTIME = f"/run/user/{USERS['owner']}"
MUTTER_KEYS = """
import sys
from jeepney import DBusAddress, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg
name, bus = "org.gnome.Mutter.RemoteDesktop", open_dbus_connection()
def call(address, *words):
    return unwrap_msg(bus.send_and_get_reply(new_method_call(address, *words)))
(path,) = call(DBusAddress("/org/gnome/Mutter/RemoteDesktop", name, name), "CreateSession")
session = DBusAddress(path, name, name + ".Session")
call(session, "Start")
for _ in sys.stdin:
    for down in (True, False):
        call(session, "NotifyKeyboardKeycode", "ub", (42, down))
"""


class Desktop:
    def __init__(self, host, **env):
        self.host, self.env = host, env | {"XDG_RUNTIME_DIR": _RUNTIME}
        host.run("install", "-d", "-m", "700", "-o", "owner", _RUNTIME, user="root")
        host.run("install", "-d", "-m", "1777", "/tmp/.X11-unix", user="root")

    def spawn(self, *argv, env=None):
        with open(self.host.disk / "var/log/desktop.log", "a") as log:
            env = self.env | (env or {})
            return self.host.spawn(*argv, user="owner", env=env, stdout=log, stderr=log)

    def run(self, *argv, **options):
        return self.host.run(*argv, user="owner", env=self.env, **options)

    def watch(self, *flags):
        return self.spawn("maxrm", "owner", "watch", *flags)

    def close(self):
        self.server.terminate()
        self.server.wait()


class Xvfb(Desktop):
    sensor = "x11"

    def __init__(self, host, *, locked=True):
        """Unless `locked`, any account may connect."""
        super().__init__(host, DISPLAY=":5", XAUTHORITY=f"{_RUNTIME}/cookies")
        self.run("xauth", "add", ":5", ".", "0123456789abcdef" * 2)
        access = ["-auth", self.env["XAUTHORITY"]] if locked else ["-ac"]
        self.server = self.spawn("Xvfb", ":5", "-noreset", "-screen", "0", "64x64x8", *access)
        eventually(lambda: self.run("xdpyinfo", stdout=subprocess.DEVNULL), "Xvfb")

    def touch(self):
        self.run("xdotool", "key", "shift")


class Sway(Desktop):
    sensor = "wayland"

    def __init__(self, host):
        super().__init__(host)
        config = host.rig.write("sway.conf", "xwayland disable\n", user="owner")
        headless = {"WLR_BACKENDS": "headless", "WLR_LIBINPUT_NO_DEVICES": 1}
        self.server = self.spawn("sway", "-c", config, env=headless | {"WLR_RENDERER": "pixman"})
        self.env["WAYLAND_DISPLAY"] = "wayland-1"
        eventually(lambda: self.run("wtype", "a"), "sway")

    def touch(self):
        self.run("wtype", "a")


class Mutter(Desktop):
    sensor = "gnome"

    def __init__(self, host):
        bus = f"unix:path={_RUNTIME}/bus"
        super().__init__(host, DBUS_SESSION_BUS_ADDRESS=bus)
        self.spawn("dbus-daemon", "--session", f"--address={bus}")
        eventually(host.path(f"{_RUNTIME}/bus").exists, "the session bus")
        flags = ["--headless", "--wayland", "--no-x11", "--sm-disable"]
        self.server = self.spawn("mutter", *flags, "--virtual-monitor", "64x64")
        self.env["WAYLAND_DISPLAY"] = "wayland-0"
        eventually(lambda: self.run(sys.executable, "-c", MUTTER_KEYS), "mutter")
        self._keys = LineProcess(
            host, sys.executable, "-c", MUTTER_KEYS, user="owner", env=self.env
        )

    def touch(self):
        self._keys.write_line("")
