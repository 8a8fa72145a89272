"""The runner's end of a link's channels. Each leads to a supervisor, or to a helper process."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count

from maxrm.runner import unix_sockets
from maxrm.runner.layout import Layout
from maxrm.runner.streams import rendezvous
from maxrm.runner.streams.helpers import start_helper
from maxrm.system.linux import libc
from maxrm.wire.messages.link import (
    AccessService,
    Calling,
    ChannelData,
    ChannelMessage,
    ChannelService,
    CloseChannel,
    FromRunner,
    ImageSink,
    ImageSource,
    OpenChannel,
    Spool,
    Terminal,
)
from maxrm.wire.messages.orders import AttemptKey
from maxrm.wire.messages.staging import Tidy
from maxrm.wire.messages.streams import NO_ACCESS, NO_SUCH_ATTEMPT
from maxrm.wire.messages.terminal import Deserted
from maxrm.wire.transport.duplex import Duplex
from maxrm.wire.transport.frames import frame
from maxrm.wire.transport.loop import Loop

_MAX_BACKLOG_BYTES = 64 * 1024 * 1024
_ACCESS_S = 1.0


class ChannelHub:
    def __init__(
        self,
        loop: Loop,
        send: Callable[[FromRunner], object],
        layout: Layout,
        access_socket: Callable[[AttemptKey], str | None],
    ) -> None:
        self._loop = loop
        self._send = send
        self._layout, self._access_socket = layout, access_socket
        self._channels: dict[int, Duplex] = {}
        self._terminals: set[int] = set()
        self._calls = count(-1, -1)
        libc.reuse_large_buffers()
        self._listener = rendezvous.listen(layout.root)
        loop.add_reader(self._listener.fileno(), self._accept)
        if os.path.isdir(layout.staging):
            with suppress(OSError), start_helper(Spool(), layout.state) as end:
                end.sendall(frame(Tidy()))

    @property
    def busy(self) -> bool:
        return bool(self._channels)

    def handle(self, message: ChannelMessage) -> None:
        number = message.channel
        if isinstance(message, OpenChannel):
            self._open(number, message.service)
        elif not (channel := self._channels.get(number)):
            return
        elif isinstance(message, CloseChannel):
            if message.deserted and number in self._terminals:
                channel.send(frame(Deserted()))
            self._drop(number)
        elif channel.backlog > _MAX_BACKLOG_BYTES:
            self._close(number, "the sender ignored flow control")
        else:
            channel.send(message.data)

    def reset(self) -> None:
        """Close every channel, because the link is gone."""
        for number in list(self._channels):
            self._drop(number)

    def _accept(self) -> None:
        """Open a channel to the spool for a supervisor's child that stages files."""
        with suppress(OSError):
            end, number = self._listener.accept()[0], next(self._calls)
            self._adopt(number, end)
            self._send(Calling(number))

    def _open(self, number: int, service: ChannelService) -> None:
        self._drop(number)
        try:
            if isinstance(service, Terminal):
                end = rendezvous.connect(self._layout.attempt_folder(service.job, service.attempt))
                self._terminals.add(number)
                # Supervisors that are forked from now on need not load it while a client waits.
                import_module("maxrm.runner.streams.interactive")
            elif isinstance(service, AccessService):
                if not (path := self._access_socket((service.job, service.attempt))):
                    raise FileNotFoundError
                if not (supervisor := unix_sockets.connect(path, _ACCESS_S)):
                    self._send(CloseChannel(number, NO_ACCESS))
                    return
                (end := supervisor).sendall(frame(service))
                self._terminals.add(number)
            else:
                end = start_helper(service, self._layout.state)
                if isinstance(service, ImageSource | ImageSink):  # a later move then starts sooner
                    import_module("maxrm.runner.streams.images")
        except (FileNotFoundError, ConnectionRefusedError):
            self._send(CloseChannel(number, NO_SUCH_ATTEMPT))
        except OSError as error:
            self._send(CloseChannel(number, f"cannot open a stream: {error.strerror}"))
        else:
            self._adopt(number, end)

    def _adopt(self, number: int, end: socket.socket) -> None:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1024 * 1024)
        fd = end.detach()
        self._channels[number] = Duplex(
            self._loop,
            fd,
            fd,
            lambda data: self._send(ChannelData(number, data)),
            partial(self._close, number),
        )

    def _close(self, number: int, reason: str = "") -> None:
        self._drop(number)
        self._send(CloseChannel(number, reason))

    def _drop(self, number: int) -> None:
        self._terminals.discard(number)
        if channel := self._channels.pop(number, None):
            channel.close()
