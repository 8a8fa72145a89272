"""The owner's sessions on ws2: what logind says of them, and a real GNOME that wants to sleep."""

import contextlib

import pytest

from tests.monitor_slave.desktops import MUTTER_KEYS
from tests.rig import eventually
from tests.vms.jobs import WAITING
from tests.vms.machines import PATIENCE_S, PYTHON

GNOME = """#!/bin/sh
export XDG_CONFIG_HOME=$XDG_RUNTIME_DIR/config WAYLAND_DISPLAY=wayland-0
export GALLIUM_OVERRIDE_CPU_CAPS=sse4.1  # QEMU 7.2 gets the gathers of AVX2 wrong
mkdir -p $XDG_CONFIG_HOME/gnome-session/sessions
printf '[GNOME Session]\\nName=lab\\nRequiredComponents=\\n' \\
    >$XDG_CONFIG_HOME/gnome-session/sessions/lab.session
mutter --headless --wayland --no-x11 --sm-disable --virtual-monitor 64x64 &
gdbus wait --session org.gnome.Mutter.IdleMonitor
/usr/libexec/gnome-session-binary --session=lab --disable-acceleration-check --autostart=/none &
gdbus wait --session org.gnome.SessionManager
maxrm owner watch &
wait
"""


@contextlib.contextmanager
def session(host, *command, kind="user"):
    """A graphical session of the owner, as a display manager opens one. Yields its path."""
    login = (
        f"-p PAMName=login -p User=owner -E XDG_SESSION_TYPE=wayland -E XDG_SESSION_CLASS={kind}"
    )
    host.run("systemd-run", "-q", "-u", "desktop", *login.split(), *command, user="root")
    find = "loginctl list-sessions --no-legend | awk -v p=$(systemctl show -P MainPID desktop) "
    id = eventually(lambda: host.root(find + "'$5 == p {print $1}'"), "the session")
    try:
        escaped = f"_3{id}" if id[0].isdigit() else id
        yield f"/org/freedesktop/login1/session/{escaped}"
    finally:
        host.root(f"loginctl terminate-session {id}; systemctl stop desktop", check=False)
        host.root("systemctl reset-failed")


def reports(lab, state, words=""):
    def has_reported():
        host, (local,) = lab.json("hosts")[1], lab.ws2.json("owner", "status")
        assert (host["state"], words in local["reason"]) == (state, True), (host, local)
        return host

    return eventually(has_reported, f"ws2 to be {state}", timeout=PATIENCE_S)


def test_with_no_watcher_a_login_screen_a_lock_or_the_idle_hint_means_absent(lab):
    ws2, login1 = lab.ws2, "org.freedesktop.login1"
    job = lab.start_job("ws2", *WAITING)
    with session(ws2, "sleep", "infinity", kind="greeter"):
        assert reports(lab, "available", "login screen")["sensor"] == "logind"
    with session(ws2, "sleep", "infinity") as path:
        reports(lab, "unknown", "has never reported idleness")
        for hint, reason in (("SetLockedHint", "locked"), ("SetIdleHint", "idle")):
            call = f"busctl call {login1} {path} {login1}.Session {hint} b"
            ws2.root(f"{call} true")
            reports(lab, "available", reason)
            lab.job_in(job, "running")
            ws2.root(f"{call} false")
            reports(lab, "owner", "session is in use")
            lab.job_in(job, "suspended")
    with session(ws2, "sleep", "infinity", kind="background"):
        assert reports(lab, "available")["sensor"] == "terminal"


@pytest.fixture
def gnome(lab):
    lab.write("gnome", GNOME, user="owner")
    with session(lab.ws2, "/home/owner/gnome"):
        is_watched = lambda: lab.json("hosts")[1]["sensor"] == "gnome"  # noqa: E731
        eventually(is_watched, "the watcher", timeout=PATIENCE_S)
        yield lab.ws2
    reports(lab, "available")


def test_guests_put_off_only_gnomes_automatic_suspend_and_only_on_mains_power(lab, gnome):
    def inhibited():
        manager = "org.gnome.SessionManager /org/gnome/SessionManager org.gnome.SessionManager"
        line = f"busctl --user get-property {manager} InhibitedActions"
        return {"u 0": "nothing", "u 4": "suspend"}[gnome.sh(line, user="owner")]

    def becomes(expected):
        eventually(lambda: inhibited() == expected, f"{expected} inhibited", timeout=PATIENCE_S)

    reports(lab, "available")
    assert inhibited() == "nothing"
    job = lab.start_job("ws2", *WAITING)
    becomes("suspend")

    gnome.maxrm("owner", "lend", "--let-sleep", user="owner")
    becomes("nothing")
    gnome.maxrm("owner", "lend", "--keep-awake", user="owner")
    becomes("suspend")

    # QEMU has no battery, so one is drawn where Linux would show it.
    supplies = "/sys/class/power_supply"
    gnome.root(f"""mount -t tmpfs battery {supplies}; mkdir {supplies}/spare
        echo Discharging >{supplies}/spare/status""")
    becomes("nothing")
    gnome.root(f"umount {supplies}")
    becomes("suspend")

    gnome.run(PYTHON, "-c", MUTTER_KEYS, input="\n", user="owner")
    lab.job_in(job, "suspended")
    assert inhibited() == "nothing"
    assert "block" not in gnome.root("systemd-inhibit --list --what=sleep")
