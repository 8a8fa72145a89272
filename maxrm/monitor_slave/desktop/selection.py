"""Chooses the sensor for the desktop session that this process runs in.

To support another desktop, write a class like `sensor.Sensor`, and put a function that opens it
in DESKTOP_SENSORS.
"""

import os
from collections.abc import Callable

from maxrm.model.errors import Unavailable
from maxrm.monitor_slave.desktop.sensor import CannotSense, Sensor
from maxrm.monitor_slave.desktop.wayland import WaylandSensor
from maxrm.monitor_slave.desktop.x11 import X11Sensor, display_number, own_authorities

OpenSensor = tuple[Sensor, str]  # a sensor, and the name of the display that it watches


def _open_x11() -> OpenSensor | None:
    display = os.environ.get("DISPLAY")
    if not display or os.environ.get("WAYLAND_DISPLAY"):
        return None
    return X11Sensor(display, own_authorities()), f":{display_number(display)}"


def _open_wayland() -> OpenSensor | None:
    path = _wayland_socket()
    if not os.environ.get("WAYLAND_DISPLAY") and not os.path.exists(path):
        return None
    return WaylandSensor(path), path


def _open_gnome() -> OpenSensor | None:
    if not os.environ.get("DBUS_SESSION_BUS_ADDRESS"):
        return None
    from maxrm.monitor_slave.desktop.gnome import GnomeSensor  # loads the D-Bus library

    return GnomeSensor(), _wayland_socket()


def _wayland_socket() -> str:
    name = os.environ.get("WAYLAND_DISPLAY") or "wayland-0"
    return os.path.join(os.environ.get("XDG_RUNTIME_DIR", "/"), name)


# These are tried in order. Each returns None if the session is not of its kind.
DESKTOP_SENSORS: dict[str, Callable[[], OpenSensor | None]] = {
    "x11": _open_x11,
    "wayland": _open_wayland,
    "gnome": _open_gnome,
}


def open_sensor() -> OpenSensor:
    """Open the first sensor that works in this session. Raises Unavailable if none does."""
    problems = []
    for name, open_one in DESKTOP_SENSORS.items():
        try:
            if opened := open_one():
                return opened
        except (CannotSense, OSError) as error:
            problems.append(f"{name}: {getattr(error, 'strerror', None) or error}")
    if not problems:
        raise Unavailable("there is no desktop here; run this inside your desktop session")
    raise Unavailable(
        f"cannot sense this desktop ({'; '.join(problems)}); "
        "lock the screen when you leave, which the pool learns from logind"
    )
