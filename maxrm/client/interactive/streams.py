"""Connects the caller's file descriptors to the streams of one attempt after another."""

import errno
import math
import os
import signal
import time
from enum import Enum
from typing import TYPE_CHECKING

from maxrm.client.interactive.console import Console, SignalForwarder
from maxrm.client.interactive.follower import Left
from maxrm.client.jobs.launcher_channel import KEEPALIVE_S, ChannelLost, LauncherChannel
from maxrm.wire.channels.terminal_flows import Sink, Source
from maxrm.wire.messages import terminal as wire
from maxrm.wire.messages.terminal import FIRST_X11, STDERR, STDIN, STDOUT
from maxrm.wire.transport.frames import FrameReader, frame
from maxrm.wire.transport.loop import Loop, Timer

if TYPE_CHECKING:
    from maxrm.client.interactive.x11 import DisplayBridges, LocalDisplay


_ESCAPE, _DETACH = b"\x1d", b"d"
_ESCAPE_S = 1.0  # after this, a lone Ctrl-] goes to the job
_DETACH_S = 5.0
_END_LOST = "its end was lost while the pool was out of reach"


class Role(Enum):
    STARTER = "it started the job, and passes on its signals and the end of its input"
    COMMAND = "the same, for a command of exec, which cannot be detached"
    VISITOR = "it has attached, and a signal or a closed output only detaches it"


class ClientStreams:
    """Input is kept until the job has read it, so that what is unread can follow a move."""

    def __init__(
        self, console: Console, signals: SignalForwarder, display: "LocalDisplay | None", role: Role
    ) -> None:
        self._role = role
        self.notify = console.notify
        self.ending: wire.Finished | None = None
        self._attached: wire.Attached | None = None
        self._has_detach_key = console.has_keyboard and role != Role.COMMAND and not display
        self._escape_timer: Timer | None = None
        self._detach_by = math.inf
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
        if self._role == Role.VISITOR:
            self._attached = wire.Attached(os.urandom(8).hex(), replay=not self.heard_at)
        if self._detach_by < math.inf:
            self._send(wire.Detach())
        if self._console.pty:
            self._send(wire.Resize(*self._console.size()))
        if self._unread_input:
            self._send(wire.Data(STDIN, bytes(self._unread_input)))
        if self._role != Role.VISITOR and (not self._input or self._input.ended):
            self._send(wire.Data(STDIN, b""))
        for stream, sink in self._outputs.items():
            if sink.ended:
                self._send(wire.Shut(stream))
        if self._display:
            from maxrm.client.interactive import x11

            self._bridges = x11.DisplayBridges(self._loop, self._display, self._send)

    def relay(self, channel: LauncherChannel) -> None:
        """Relay until the attempt has finished. After ChannelLost, call it with a new channel."""
        reader = FrameReader[wire.FromSupervisor](wire.FromSupervisor)
        if self._attached:
            channel.send(frame(self._attached))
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
                        if isinstance(segment, wire.Dismissed):
                            self._on_dismissed(segment)
                        elif message := self._session.receive(segment):
                            self._handle(message)
                if time.monotonic() > self._detach_by:
                    self._give_up_detaching()
                self._loop.run_once(0 if data else KEEPALIVE_S)
        finally:
            self._loop.remove_reader(channel.fileno())
            self._session.detach()

    def while_away(self, is_long: bool) -> None:
        if is_long:
            self._signals.forwarding = self._role == Role.VISITOR
            self._console.restore_mode()
        if self._role == Role.VISITOR:
            # A signal is taken here, and not raised in the middle of a call to the scheduler.
            self._signals.forwarding = True
            self._loop.run_once(0)
            if self._detach_by < math.inf:
                raise Left

    def detach_when_readable(self, fd: int) -> None:
        def detach() -> None:
            self._loop.remove_reader(fd)
            self._detach()

        self._loop.add_reader(fd, detach)

    def end_attempt(self) -> None:
        """Write out what has been received, however long its readers take."""
        self._signals.forwarding = False
        if self._bridges:
            self._bridges.close()
        while not all(sink.idle for sink in self._outputs.values()):
            self._loop.run_once()

    def _send(self, message: wire.TerminalMessage) -> None:
        if isinstance(message, wire.Shut) and self._role == Role.VISITOR:
            self._detach()
        else:
            self._session.send(message)

    def _send_input(self, message: wire.TerminalMessage) -> None:
        assert isinstance(message, wire.Data)
        if self._has_detach_key and message.data:
            self._type(self._without_detach_keys(message.data))
        elif message.data:
            self._type(message.data)
        elif self._role != Role.VISITOR:
            self._send(message)

    def _type(self, data: bytes) -> None:
        if data:
            self._unread_input += data
            self._send(wire.Data(STDIN, data))

    def _without_detach_keys(self, data: bytes) -> bytes:
        if self._escape_timer:
            self._escape_timer.cancel()
            self._escape_timer, data = None, _ESCAPE + data
        data, keys, _ = data.partition(_ESCAPE + _DETACH)
        if keys:
            self._loop.call_later(0, self._detach)
        elif data.endswith(_ESCAPE):
            self._escape_timer = self._loop.call_later(_ESCAPE_S, self._type_escape)
            return data[:-1]
        return data

    def _type_escape(self) -> None:
        self._escape_timer = None
        self._type(_ESCAPE)

    def _detach(self) -> None:
        if self._detach_by == math.inf:
            self._detach_by = time.monotonic() + _DETACH_S
            self._session.send(wire.Detach())

    def _give_up_detaching(self) -> None:
        """A job that has been detached before does so again by itself. Another would be ended."""
        if self._role == Role.VISITOR:
            raise Left
        self._detach_by = time.monotonic() + _DETACH_S
        self.notify("the job's host has yet to answer; it is detached once it does")

    def _on_dismissed(self, dismissal: wire.Dismissed) -> None:
        if self._role == Role.COMMAND:
            self.ending = self.ending or wire.Finished(b"", problem=_END_LOST)
            self.finished = self._bye_received = True
            return
        if dismissal.by_another or self._role != Role.VISITOR:
            raise Left("another client has attached to the job" * dismissal.by_another)
        self.begin_attempt()  # this machine was away for long, as with a closed laptop
        raise ChannelLost("")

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
            case wire.Bye() if not self.finished:
                raise Left
            case wire.Bye():
                self._bye_received = True
            case wire.Finished():
                self.finished, self.ending = True, message
                self._send(wire.Bye())
                if self._input:
                    self._unread_input[:0] = message.unread
                    self._input.taken(-len(message.unread))

    def _pass_signals(self) -> None:
        for number in self._signals.take():
            if number == signal.SIGWINCH:
                self._send(wire.Resize(*self._console.size()))
            elif self._role == Role.VISITOR:
                self._detach()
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
