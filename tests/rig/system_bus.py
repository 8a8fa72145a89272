"""Stands in for PID 1 and polkit, so that the real logind can run on a test host.

It prints each target that logind starts, and finishes it after a line on stdin.
"""

import itertools
import sys

from jeepney import DBusAddress, MessageType, message_bus
from jeepney import HeaderFields as Field
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import new_method_return, new_signal

SYSTEMD = DBusAddress("/org/freedesktop/systemd1", interface="org.freedesktop.systemd1.Manager")
PROPERTIES = {"LoadState": "loaded", "ActiveState": "inactive"}


def serve(bus):
    for name in ("org.freedesktop.systemd1", "org.freedesktop.PolicyKit1"):
        bus.send_and_get_reply(message_bus.RequestName(name))
    print("ready", flush=True)
    for number in itertools.count(1):
        call = bus.receive()
        if call.header.message_type != MessageType.method_call:
            continue
        method = call.header.fields[Field.member]
        if method in ("StartUnit", "StartTransientUnit", "StopUnit"):
            unit, job = call.body[0], f"{SYSTEMD.object_path}/job/{number}"
            bus.send(new_method_return(call, "o", (job,)))
            if unit.endswith(".target"):
                print(unit, flush=True)
                sys.stdin.readline()
            bus.send(new_signal(SYSTEMD, "JobRemoved", "uoss", (number, job, unit, "done")))
        elif method == "CheckAuthorization":
            # As in logind's stock policy, anyone may take a delay lock.
            allowed = ".inhibit-delay-" in call.body[1]
            bus.send(new_method_return(call, "(bba{ss})", ((allowed, False, {}),)))
        elif method == "Get":
            bus.send(new_method_return(call, "v", (("s", PROPERTIES.get(call.body[1], "")),)))
        else:
            bus.send(new_method_return(call))


if __name__ == "__main__":
    serve(open_dbus_connection("SYSTEM", enable_fds=True))
