"""The real systemd-logind on a test host's own bus."""

import os
import sys
from pathlib import Path

import pytest

from tests.monitor_slave.harness import LineProcess
from tests.rig import USERS, eventually

_LOGIND = "/lib/systemd/systemd-logind"
_HELPER = Path(__file__).parents[1] / "system_bus.py"
_BUS = """<busconfig>
  <listen>unix:path=/run/dbus/system_bus_socket</listen><auth>EXTERNAL</auth>
  <policy context="default">
    <allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>"""
# It gets no devices and no power controls of the real machine.
_START = f"""
mkdir -p /run/empty /run/systemd /etc/systemd; touch /run/empty/null
printf '[Login]\\nInhibitDelayMaxSec=%s\\nNAutoVTs=0\\nReserveVT=0\\n' $0 >/etc/systemd/logind.conf
mount --bind /dev/null /run/empty/null; mount --rbind /run/empty /dev
mount -t tmpfs sys /sys; mkdir -p /sys/power /sys/fs/cgroup; mount -t cgroup2 -r none /sys/fs/cgroup
echo mem >/sys/power/state
SYSTEMD_LOG_TARGET=console exec {_LOGIND} 2>/var/log/logind.log
"""


class System:
    def __init__(self, host, delay_s):
        self.host = host
        host.run("mkdir", "/run/dbus", user="root")
        config = host.rig.write("bus.conf", _BUS)
        host.spawn("dbus-daemon", f"--config-file={config}", user="root")
        eventually(host.path("/run/dbus/system_bus_socket").exists, "the system bus")
        self.init = self._helper("serve")
        self.logind = host.spawn("unshare", "-m", "sh", "-ec", _START, delay_s, user="root")
        eventually(lambda: self.call("ListSessions"), "logind")

    def _helper(self, *words):
        program = self.host.rig.write("system_bus.py", _HELPER.read_text())
        helper = LineProcess(self.host, sys.executable, program, *words, user="root")
        eventually(lambda: helper.lines, words, timeout=30)
        return helper

    def log_in(self, kind):
        return self._helper("session", USERS["owner"], kind)

    def call(self, method, *arguments, session=None):
        path = session.lines[0] if session else "/org/freedesktop/login1"
        member = f"org.freedesktop.login1.{'Session' if session else 'Manager'}.{method}"
        words = ["--system", "--print-reply", "--dest=org.freedesktop.login1", path, member]
        return self.host.run("dbus-send", *words, *arguments, user="root").stdout


@pytest.fixture
def make_system(make_rig, require):
    require(os.path.exists(_LOGIND), "systemd-logind is not installed; run scripts/test")
    return lambda delay_s=100: System(make_rig("ws1")["ws1"], delay_s)


def test_with_no_watcher_a_login_screen_a_lock_or_the_idle_hint_means_absent(
    make_system, monitor_host
):
    system = make_system()
    monitored = monitor_host(system.host)
    guest = monitored.guest()
    greeter = system.log_in("greeter")
    monitored.reports("absent", "login screen", sensor="logind")
    greeter.close()
    session = system.log_in("user")
    monitored.reports("unknown", "has never reported idleness")
    for hint, reason in (("SetLockedHint", "locked"), ("SetIdleHint", "idle")):
        system.call(hint, "boolean:true", session=session)
        monitored.reports("absent", reason, sensor="logind")
        guest.told("run")
        system.call(hint, "boolean:false", session=session)
        monitored.reports("present", "session is in use", sensor="logind")
        guest.told("freeze", "owner")
    monitored.configure()
    monitored.reports(users=("owner",))
    session.close()
    system.log_in("background")
    monitored.reports("absent", sensor="terminal")


def test_sleep_waits_until_the_guests_are_ready_and_the_lock_is_taken_again(
    make_system, monitor_host
):
    system = make_system()
    monitored = monitor_host(system.host, dedicated=True)
    guest = monitored.guest()
    for nights in (1, 2):
        eventually(lambda: "maxrm" in system.call("ListInhibitors"), "the delay lock")
        eventually(lambda: system.call("Suspend", "boolean:false"))
        assert 50 < guest.told("leave", "sleep")["deadline_s"] < 100
        monitored.reports("asleep")
        heard = len(guest.lines)
        eventually(lambda heard=heard: len(guest.lines) > heard, "a heartbeat")
        assert system.init.lines.count("suspend.target") == nights - 1
        guest.write_line("ready")
        eventually(lambda n=nights: system.init.lines.count("suspend.target") == n, "the sleep")
        system.init.write_line("wake")
        guest.told("run")
        monitored.reports("absent")


def test_a_shutdown_is_announced_and_a_slow_guest_cannot_hold_it_up(make_system, monitor_host):
    system = make_system(delay_s=1)
    monitored = monitor_host(system.host)
    guest = monitored.guest()
    eventually(lambda: "maxrm" in system.call("ListInhibitors"), "the delay lock")
    system.call("PowerOff", "boolean:false")
    assert guest.told("leave", "shutdown")["deadline_s"] < 1
    monitored.reports("asleep", "shut down")
    eventually(lambda: "poweroff.target" in system.init.lines, "the shutdown")
