"""Stands in for PID 1 and polkit, so that the real logind can run on a test host.

With `serve`, it prints each target that logind starts, and finishes it after a line on stdin.
With `session UID CLASS`, it prints the path of a new X11 session, which lasts as long as stdin.
"""

import itertools
import os
import sys

from jeepney import DBusAddress, MessageType, message_bus
from jeepney import HeaderFields as Field
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import new_method_call, new_method_return, new_signal, unwrap_msg

SYSTEMD = DBusAddress("/org/freedesktop/systemd1", interface="org.freedesktop.systemd1.Manager")
LOGIND = DBusAddress(
    "/org/freedesktop/login1", "org.freedesktop.login1", "org.freedesktop.login1.Manager"
)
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


def session(bus, uid, kind):
    facts = (int(uid), os.getpid(), "test", "x11", kind, "", "", 0, "", ":9", False, "", "", [])
    request = new_method_call(LOGIND, "CreateSession", "uusssssussbssa(sv)", facts)
    reply = unwrap_msg(bus.send_and_get_reply(request))
    with reply[3]:
        print(reply[1], flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    action = {"serve": serve, "session": session}[sys.argv[1]]
    action(open_dbus_connection("SYSTEM", enable_fds=True), *sys.argv[2:])
