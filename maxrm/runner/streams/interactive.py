"""The supervisor's end of an interactive attempt's streams."""

import signal
from collections.abc import Callable
from functools import partial
from itertools import count

from maxrm.model.spec import Interactive
from maxrm.runner.streams import rendezvous
from maxrm.runner.streams.display import ForwardedDisplay
from maxrm.runner.streams.stdio import InteractiveStdio
from maxrm.wire.channels.terminal_flows import Bridge, Sink, Source
from maxrm.wire.messages import terminal as wire
from maxrm.wire.messages.terminal import FIRST_X11, STDIN
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.duplex import Duplex
from maxrm.wire.transport.frames import FrameReader
from maxrm.wire.transport.loop import Callback, Loop, Timer

# How long the job goes on without a client.
UNCLAIMED_S = 60.0  # no client has connected yet
DESERTED_S = 10.0  # the client closed its connection
CUT_OFF_S = 600.0  # the link to the pool broke, and the client may be waiting too
_SHORT_WAIT_S = 3.0


class InteractiveStreams:
    """Holds the job's stdio for a client that may come and go. Make it before the job starts.

    The job gets `fds` as its stdio, `tty` as its controlling terminal, and `variables`.
    """

    def __init__(
        self,
        loop: Loop,
        interactive: Interactive,
        folder: str,
        signal_job: Callable[[int], object],
        on_abandoned: Callback,
    ) -> None:
        self._loop = loop
        self._folder = folder
        self._signal_job, self._on_abandoned = signal_job, on_abandoned
        self._session = wire.TerminalSession()
        self._client: Duplex | None = None
        self._timer: Timer | None = None
        self._on_done: Callback | None = None
        self._abandoned = self._is_wait_short = self._closed = False
        self._listener = rendezvous.listen(folder)
        loop.add_reader(self._listener.fileno(), self._accept)

        self._stdio = stdio = InteractiveStdio(interactive)
        self.fds, self.tty = stdio.theirs, stdio.tty
        send = self._session.send
        self._input = Sink(loop, stdio.ours[STDIN], STDIN, send, partial(stdio.close_ours, STDIN))
        self._outputs = {
            stream: Source(loop, fd, stream, send, partial(stdio.close_ours, stream))
            for stream, fd in stdio.ours.items()
            if stream != STDIN
        }
        self._line_begun = False

        self._display = ForwardedDisplay() if interactive.x11 else None
        self._bridges: dict[int, Bridge] = {}
        self._bridge_numbers = count(FIRST_X11)
        self.variables = {"DISPLAY": self._display.name} if self._display else {}
        if self._display:
            loop.add_reader(
                self._display.socket.fileno(), partial(self._on_x11_connection, self._display)
            )
        self._give_up_in(UNCLAIMED_S)

    def finish(self, wait_for_client: bool, on_done: Callback) -> None:
        """Once no process is left, send the client the last output, close, and call `on_done`.

        Without `wait_for_client`, that takes a few seconds at most. A second call can only shorten
        the wait.
        """
        if self._on_done is None:
            self._input.stop()
            for source in self._outputs.values():
                source.drain()
                source.stop()
            self._session.send(wire.Finished(self._stdio.take_unread()))
        self._on_done = on_done
        if not self._is_wait_short and (self._abandoned or not wait_for_client):
            self._give_up_in(0 if self._abandoned else _SHORT_WAIT_S)
            self._is_wait_short = True

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._disconnect()
        if self._timer:
            self._timer.cancel()
        self._input.stop()
        for source in self._outputs.values():
            source.stop()
        for bridge in list(self._bridges.values()):
            bridge.close()
        for listener in (self._listener, *([self._display.socket] if self._display else [])):
            self._loop.remove_reader(listener.fileno())
            listener.close()
        rendezvous.remove(self._folder)
        self._stdio.close()

    def _accept(self) -> None:
        try:
            fd = self._listener.accept()[0].detach()
        except OSError:
            return
        self._disconnect()
        reader: FrameReader[wire.Segment | wire.Deserted] = FrameReader(
            wire.Segment | wire.Deserted
        )
        self._client = Duplex(
            self._loop, fd, fd, partial(self._on_data, reader), self._on_connection_lost
        )
        self._give_up_in(None)
        self._session.resume(self._client.send)

    def _on_data(self, reader: FrameReader[wire.Segment | wire.Deserted], data: bytes) -> None:
        try:
            for segment in reader.feed(data):
                if self._closed:
                    return
                if isinstance(segment, wire.Deserted):
                    self._disconnect()
                    self._give_up_in(DESERTED_S)
                elif message := self._session.receive(segment):
                    self._handle(message)
        except Malformed:
            self._on_connection_lost()

    def _handle(self, message: wire.TerminalMessage) -> None:
        match message:
            case wire.Data(stream=wire.STDIN):
                self._write_input(message.data)
            case wire.Data() | wire.Taken() | wire.Shut() if message.stream in self._bridges:
                self._bridges[message.stream].handle(message)
            case wire.Taken() if message.stream in self._outputs:
                self._outputs[message.stream].taken(message.count)
            case wire.Shut() if message.stream in self._outputs:
                self._outputs[message.stream].stop()
                if self.fds[message.stream] == self.tty and not self._on_done:
                    self._signal_job(signal.SIGHUP)
            case wire.Resize():
                self._stdio.resize(message.rows, message.columns)
            case wire.Signal() if message.name in signal.Signals.__members__ and not self._on_done:
                self._signal_job(signal.Signals[message.name])
            case wire.Bye() if self._on_done:
                self._session.send(wire.Bye())
                self._give_up()

    def _write_input(self, data: bytes) -> None:
        if data or not self._stdio.input_is_terminal:
            self._line_begun = not data.endswith(b"\n")
            self._input.put(data)
        elif not self._input.ended:
            # In the middle of a line, the first end-of-file only sends what was typed.
            self._input.put(self._stdio.end_of_file() * (1 + self._line_begun))

    def _on_x11_connection(self, display: ForwardedDisplay) -> None:
        if connection := display.accept():
            stream = next(self._bridge_numbers)
            self._session.send(wire.DisplayOpened(stream))
            self._bridges[stream] = Bridge(
                self._loop,
                connection,
                stream,
                self._session.send,
                lambda: self._bridges.pop(stream),
            )

    def _on_connection_lost(self) -> None:
        self._disconnect()
        self._give_up_in(CUT_OFF_S)

    def _disconnect(self) -> None:
        self._session.detach()
        if self._client:
            self._client.close()
            self._client = None

    def _give_up_in(self, delay_s: float | None) -> None:
        if self._is_wait_short:
            return
        if self._timer:
            self._timer.cancel()
        self._timer = None if delay_s is None else self._loop.call_later(delay_s, self._give_up)

    def _give_up(self) -> None:
        if self._on_done:
            self.close()
            self._on_done()
        elif not self._abandoned:
            self._abandoned = True
            self._on_abandoned()
