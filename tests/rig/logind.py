"""Announces a sleep or a shutdown on a host made of namespaces, through the real logind.

It serves the tests that need many quick shutdowns. tests/vms has the tests of logind itself.
"""

import sys
from pathlib import Path

from tests.monitor_slave.harness import LineProcess
from tests.rig import eventually

LOGIND = "/lib/systemd/systemd-logind"
_HELPER = Path(__file__).with_name("system_bus.py")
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
SYSTEMD_LOG_TARGET=console exec {LOGIND} 2>/var/log/logind.log
"""


class System:
    def __init__(self, host, delay_s):
        self.host = host
        host.run("mkdir", "/run/dbus", user="root")
        config = host.rig.write("bus.conf", _BUS)
        host.spawn("dbus-daemon", f"--config-file={config}", user="root")
        eventually(host.path("/run/dbus/system_bus_socket").exists, "the system bus")
        program = host.rig.write("system_bus.py", _HELPER.read_text())
        self.init = LineProcess(host, sys.executable, program, user="root")
        eventually(lambda: self.init.lines, "the stand-in for systemd", timeout=30)
        self.logind = host.spawn("unshare", "-m", "sh", "-ec", _START, delay_s, user="root")
        eventually(lambda: self.call("ListSessions"), "logind")

    def call(self, method, *arguments):
        path, member = "/org/freedesktop/login1", f"org.freedesktop.login1.Manager.{method}"
        words = ["--system", "--print-reply", "--dest=org.freedesktop.login1", path, member]
        return self.host.run("dbus-send", *words, *arguments, user="root").stdout
