"""Real desktops, with the owner and the pool as different accounts."""

import json
import shlex
import shutil
import sys

import pytest

from maxrm.model.pools.config import HostConfig
from tests.monitor_slave.desktops import Mutter, Sway, Xvfb
from tests.monitor_slave.harness import LineProcess
from tests.rig import eventually


@pytest.fixture
def host(make_rig, require):
    for program in ("Xvfb", "xdotool", "sway", "wtype", "mutter"):
        require(shutil.which(program), f"{program} is not installed; run scripts/test")
    return make_rig("ws1")["ws1"]


def freezes_on_input(guest, desktop):
    guest.told("run")
    seen = len(guest.lines)
    desktop.touch()
    frozen = eventually(lambda: [v for v in guest.verdicts[seen:] if v["action"] != "run"])[0]
    assert (frozen["action"], frozen["cause"]) == ("freeze", "owner")
    assert frozen["reason"] == "input on the desktop"


@pytest.mark.parametrize("kind", [Xvfb, Sway, Mutter])
def test_a_watcher_reports_input_and_its_desktop_is_unknown_without_one(host, monitor_host, kind):
    desktop = kind(host)
    monitored = monitor_host(host)
    watcher = desktop.watch()
    guest = monitored.guest()
    assert monitored.reports("absent", sensor=desktop.sensor).idle_s >= 1
    for _ in range(2):
        freezes_on_input(guest, desktop)
    watcher.kill()
    assert "maxrm owner install" in monitored.reports("unknown", "cannot be sensed").reason
    guest.told("freeze", "unknown")
    check = host.run(
        sys.executable, "-m", "maxrm.monitor_slave.check", monitored.deployment.address.pool_id
    )
    assert "maxrm owner install" in json.loads(check.stdout)["remedy"]


def test_the_slave_watches_a_display_that_it_can_reach_with_the_master_down(host, monitor_host):
    desktop = Xvfb(host, locked=False)
    monitored = monitor_host(host)
    monitored.reports("absent", sensor="x11")
    monitored.master.kill()
    freezes_on_input(monitored.guest(), desktop)


def test_a_watcher_outlives_the_slave_and_ends_with_its_desktop(host, monitor_host):
    desktop = Xvfb(host)
    monitored = monitor_host(host)
    watcher = desktop.watch("--account", "pool")
    monitored.reports("absent", sensor="x11")
    monitored.restart_slave()
    freezes_on_input(monitored.guest(), desktop)
    desktop.close()
    assert watcher.wait(60) == 0
    monitored.reports("absent", sensor="terminal")


def test_only_the_named_owner_may_watch_and_a_program_can_do_it_in_a_thread(host, monitor_host):
    desktop = Xvfb(host)
    monitored = monitor_host(host, owner="bob")
    eventually(monitored.status)
    refused = desktop.run("maxrm", "owner", "watch", check=False)
    assert refused.returncode == 1 and "only bob, who owns this host" in refused.stderr
    monitored.configure(hosts=(HostConfig(name="ws1", owner="owner"),))
    eventually(lambda: monitored.status().owner == "owner")
    source = (
        "import sys; from maxrm.client.desktop import owner\n"
        "with owner.watching(on_end=print) as sensor: print(sensor); sys.stdin.read()"
    )
    tray = LineProcess(host, sys.executable, "-uc", source, user="owner", env=desktop.env)
    monitored.reports("absent", sensor="x11")
    tray.close()
    eventually(lambda: tray.lines == ["x11", "None"])
    monitored.reports("unknown")


def test_the_autostart_entry_starts_a_watcher_for_this_pool_alone(host, monitor_host):
    desktop = Xvfb(host)
    monitored = monitor_host(host)
    eventually(monitored.status)
    entry = host.path(desktop.run("maxrm", "owner", "install").stdout.strip())
    assert entry.parent == host.rig.home("owner") / ".config/autostart"
    words = shlex.split(entry.read_text().partition("Exec=")[2].splitlines()[0])
    assert words[-1] == "--account=pool"
    desktop.spawn(*words)
    monitored.reports("absent", sensor="x11")
    desktop.run("maxrm", "owner", "uninstall")
    assert not entry.exists()


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({}, "there is no desktop here"),
        ({"DISPLAY": "localhost:10.0"}, "is not on this host"),
        ({"DISPLAY": ":5"}, "x11: No such file"),
        ({"WAYLAND_DISPLAY": "wayland-7", "DISPLAY": ":5"}, "(wayland: No such file"),
    ],
)
def test_watching_what_cannot_be_sensed_is_a_clear_error(host, env, words):
    done = host.maxrm("owner", "watch", env=env, check=False)
    assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr
