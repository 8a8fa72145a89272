"""One service on D-Bus: blocking calls to it, and the signals whose sender it is."""

import socket
from collections import deque
from typing import Any

from jeepney import DBusAddress, HeaderFields, MatchRule, MessageType, message_bus, new_method_call
from jeepney.io.blocking import open_dbus_connection

from maxrm.monitor_slave.desktop.sensor import PATIENCE_S, CannotSense


class BusError(CannotSense):
    """The service answered with an error."""


class Bus:
    """Raises CannotSense if the bus or the service is missing, and once the service has gone."""

    def __init__(self, bus: str, service: str) -> None:
        try:
            self._connection = open_dbus_connection(bus, enable_fds=True, auth_timeout=PATIENCE_S)
        except (KeyError, ValueError, RuntimeError, OSError):
            raise CannotSense(f"there is no {bus.lower()} bus") from None
        self.link: socket.socket = self._connection.sock
        self._service = service
        self._signals: deque[Any] = deque(maxlen=1000)
        self._connection.filter(MatchRule(type="signal"), queue=self._signals)
        try:
            changes = MatchRule(type="signal", sender=message_bus.bus_name)
            changes.add_arg_condition(0, service)
            for rule in (changes, MatchRule(type="signal", sender=service)):
                self._request(message_bus.AddMatch(rule))
            self._sender: str = self._request(message_bus.GetNameOwner(service))[0]
        except (BusError, OSError):
            self.link.close()
            raise CannotSense(f"{service} is not on the {bus.lower()} bus") from None

    def call(self, path: str, interface: str, method: str, signature: str = "", *body: Any) -> Any:
        address = DBusAddress(path, self._sender, interface)
        return self._request(new_method_call(address, method, signature or None, body))

    def properties(self, path: str, interface: str) -> dict[str, Any]:
        found = self.call(path, "org.freedesktop.DBus.Properties", "GetAll", "s", interface)[0]
        return {name: value for name, (_, value) in found.items()}

    def next_signal(self, timeout_s: float) -> tuple[str, tuple[Any, ...]] | None:
        """A signal's name and arguments, or None if none came."""
        try:
            message = self._connection.recv_until_filtered(self._signals, timeout=timeout_s)
        except TimeoutError:
            return None
        fields = message.header.fields
        sender, member = fields.get(HeaderFields.sender), fields.get(HeaderFields.member)
        if sender == message_bus.bus_name and member == "NameOwnerChanged":
            raise CannotSense(f"{self._service} has gone")
        return (member, message.body) if sender == self._sender else None

    def _request(self, message: Any) -> Any:
        reply = self._connection.send_and_get_reply(message, timeout=PATIENCE_S)
        if reply.header.message_type == MessageType.error:
            name = reply.header.fields.get(HeaderFields.error_name)
            raise BusError(f"{self._service}: {reply.body[0] if reply.body else name}")
        return reply.body
