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

# How long the job outlasts its client.
UNCLAIMED_S = 60.0  # none has come yet
DESERTED_S = 10.0  # its connection was closed while the pool was well
CUT_OFF_S = 600.0  # the pool is in trouble, and the client may be waiting too
_HURRIED_S = 3.0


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
        self._abandoned = self._hurried = self._closed = False
        self._listener = rendezvous.listen(folder)
        loop.add_reader(self._listener.fileno(), self._accept)

        self._wiring = wiring = InteractiveStdio(interactive)
        self.fds, self.tty = wiring.theirs, wiring.tty
        say = self._session.send
        self._input = Sink(loop, wiring.ours[STDIN], STDIN, say, partial(wiring.close_ours, STDIN))
        self._outputs = {
            stream: Source(loop, fd, stream, say, partial(wiring.close_ours, stream))
            for stream, fd in wiring.ours.items()
            if stream != STDIN
        }
        self._line_begun = False

        self._display = ForwardedDisplay() if interactive.x11 else None
        self._bridges: dict[int, Bridge] = {}
        self._bridge_numbers = count(FIRST_X11)
        self.variables = {"DISPLAY": self._display.name} if self._display else {}
        if self._display:
            loop.add_reader(self._display.socket.fileno(), partial(self._bridge, self._display))
        self._give_up_in(UNCLAIMED_S)

    def finish(self, patient: bool, on_done: Callback) -> None:
        """No process is left: hand the client the last output, close, and call `on_done`.

        Unless `patient`, that takes a few seconds at most. Calling again can only hurry it.
        """
        if self._on_done is None:
            self._input.stop()
            for source in self._outputs.values():
                source.drain()
                source.stop()
            self._session.send(wire.Finished(self._wiring.take_unread()))
        self._on_done = on_done
        if not self._hurried and (self._abandoned or not patient):
            self._give_up_in(0 if self._abandoned else _HURRIED_S)
            self._hurried = True

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._hang_up()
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
        self._wiring.close()

    def _accept(self) -> None:
        try:
            fd = self._listener.accept()[0].detach()
        except OSError:
            return
        self._hang_up()
        reader: FrameReader[wire.Segment | wire.Deserted] = FrameReader(
            wire.Segment | wire.Deserted
        )
        self._client = Duplex(self._loop, fd, fd, partial(self._received, reader), self._cut_off)
        self._give_up_in(None)
        self._session.resume(self._client.send)

    def _received(self, reader: FrameReader[wire.Segment | wire.Deserted], data: bytes) -> None:
        try:
            for segment in reader.feed(data):
                if self._closed:
                    return
                if isinstance(segment, wire.Deserted):
                    self._hang_up()
                    self._give_up_in(DESERTED_S)
                elif message := self._session.receive(segment):
                    self._handle(message)
        except Malformed:
            self._cut_off()

    def _handle(self, message: wire.TerminalMessage) -> None:
        match message:
            case wire.Data(stream=wire.STDIN):
                self._feed(message.data)
            case wire.Data() | wire.Taken() | wire.Shut() if message.stream in self._bridges:
                self._bridges[message.stream].handle(message)
            case wire.Taken() if message.stream in self._outputs:
                self._outputs[message.stream].taken(message.count)
            case wire.Shut() if message.stream in self._outputs:
                self._outputs[message.stream].stop()
                if self.fds[message.stream] == self.tty and not self._on_done:
                    self._signal_job(signal.SIGHUP)
            case wire.Resize():
                self._wiring.resize(message.rows, message.columns)
            case wire.Signal() if message.name in signal.Signals.__members__ and not self._on_done:
                self._signal_job(signal.Signals[message.name])
            case wire.Bye() if self._on_done:
                self._session.send(wire.Bye())
                self._give_up()

    def _feed(self, data: bytes) -> None:
        if data or not self._wiring.typed:
            self._line_begun = not data.endswith(b"\n")
            self._input.put(data)
        elif not self._input.ended:
            # In mid-line, the first only sends what was typed.
            self._input.put(self._wiring.end_of_file() * (1 + self._line_begun))

    def _bridge(self, display: ForwardedDisplay) -> None:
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

    def _cut_off(self) -> None:
        self._hang_up()
        self._give_up_in(CUT_OFF_S)

    def _hang_up(self) -> None:
        self._session.detach()
        if self._client:
            self._client.close()
            self._client = None

    def _give_up_in(self, delay_s: float | None) -> None:
        if self._hurried:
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
