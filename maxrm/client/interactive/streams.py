"""Connects the caller's file descriptors to the streams of one attempt after another."""

import errno
import os
import signal
import time
from typing import TYPE_CHECKING

from maxrm.client.interactive.console import Console, SignalForwarder
from maxrm.client.jobs.launcher_channel import KEEPALIVE_S, LauncherChannel
from maxrm.wire.channels.terminal_flows import Sink, Source
from maxrm.wire.messages import terminal as wire
from maxrm.wire.messages.terminal import FIRST_X11, STDERR, STDIN, STDOUT
from maxrm.wire.transport.frames import FrameReader
from maxrm.wire.transport.loop import Loop

if TYPE_CHECKING:
    from maxrm.client.interactive.x11 import DisplayBridges, LocalDisplay


class ClientStreams:
    """Input is kept until the job has read it, so that what is unread can follow a move."""

    def __init__(
        self, console: Console, signals: SignalForwarder, display: "LocalDisplay | None"
    ) -> None:
        self._console, self._signals, self._display = console, signals, display
        self._loop = loop = Loop()
        self._session = wire.TerminalSession()
        self._bridges: DisplayBridges | None = None
        self._unread_input = bytearray()
        self.finished = self._bye_received = False
        self.heard_at = 0.0  # from the supervisor
        self._input = None
        if console.stdin is not None:
            self._input = Source(loop, console.stdin, STDIN, self._send_input)
        self._outputs = {
            STDOUT: Sink(loop, console.stdout, STDOUT, self._send),
            STDERR: Sink(loop, console.stderr, STDERR, self._send),
        }
        loop.add_reader(signals.fd, self._pass_signals)

    @property
    def failure(self) -> OSError | None:
        """The error that lost output, unless its reader only closed the stream."""
        errors = (sink.error for sink in self._outputs.values() if sink.error)
        return next((e for e in errors if e.errno not in (errno.EPIPE, errno.EIO)), None)

    def begin_attempt(self) -> None:
        self._session = wire.TerminalSession()
        self.finished = self._bye_received = False
        if self._console.pty:
            self._send(wire.Resize(*self._console.size()))
        if self._unread_input:
            self._send(wire.Data(STDIN, bytes(self._unread_input)))
        if not self._input or self._input.ended:
            self._send(wire.Data(STDIN, b""))
        for stream, sink in self._outputs.items():
            if sink.ended:
                self._send(wire.Shut(stream))
        if self._display:
            from maxrm.client.interactive import x11

            self._bridges = x11.DisplayBridges(self._loop, self._display, self._send)

    def relay(self, channel: LauncherChannel) -> None:
        """Relay until the attempt has finished. After ChannelLost, call it with a new channel."""
        reader: FrameReader[wire.Segment] = FrameReader(wire.Segment)
        self._session.resume(channel.send)
        self._loop.add_reader(channel.fileno(), lambda: None)
        try:
            while not self._bye_received:
                data = channel.receive()
                if data:
                    self.heard_at = time.monotonic()
                    self._signals.forwarding = True
                    self._console.enter_raw_mode()
                    for segment in reader.feed(data):
                        if message := self._session.receive(segment):
                            self._handle(message)
                self._loop.run_once(0 if data else KEEPALIVE_S)
        finally:
            self._loop.remove_reader(channel.fileno())
            self._session.detach()

    def end_attempt(self) -> None:
        """Write out what has been received, however long its readers take."""
        if self._bridges:
            self._bridges.close()
        while not all(sink.idle for sink in self._outputs.values()):
            self._loop.run_once()

    def _send(self, message: wire.TerminalMessage) -> None:
        self._session.send(message)

    def _send_input(self, message: wire.TerminalMessage) -> None:
        if isinstance(message, wire.Data):
            self._unread_input += message.data
        self._send(message)

    def _handle(self, message: wire.TerminalMessage) -> None:
        match message:
            case wire.Data() | wire.Taken() | wire.Shut() if message.stream >= FIRST_X11:
                if self._bridges:
                    self._bridges.handle(message)
            case wire.Data() if message.stream in self._outputs:
                self._outputs[message.stream].put(message.data)
            case wire.Taken() if self._input:
                del self._unread_input[: message.count]
                self._input.taken(message.count)
            case wire.DisplayOpened() if self._bridges:
                self._bridges.open(message.stream)
            case wire.Bye():
                self._bye_received = True
            case wire.Finished():
                self.finished = True
                self._send(wire.Bye())
                if self._input:
                    self._unread_input[:0] = message.unread
                    self._input.taken(-len(message.unread))

    def _pass_signals(self) -> None:
        for number in self._signals.take():
            if number == signal.SIGWINCH:
                self._send(wire.Resize(*self._console.size()))
            elif number == signal.SIGTSTP:
                self._suspend()
            else:
                self._send(wire.Signal(number.name))

    def _suspend(self) -> None:
        # The job has no shell above it, so the kernel would ignore SIGTSTP there.
        self._send(wire.Signal("SIGSTOP"))
        self._console.restore_mode()
        time.sleep(0.1)  # ZeroMQ's thread stops too, and cannot be asked whether it has sent
        os.kill(os.getpid(), signal.SIGSTOP)
        self._send(wire.Signal("SIGCONT"))
        self._send(wire.Resize(*self._console.size()))
