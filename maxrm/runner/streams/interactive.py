"""The supervisor's end of the streams of an interactive attempt, or of a command of `exec`."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count

from maxrm.model.spec import Interactive
from maxrm.runner.streams import rendezvous
from maxrm.runner.streams.client_link import ClientLink
from maxrm.runner.streams.display import ForwardedDisplay
from maxrm.runner.streams.recent_output import RecentOutput, SavedOutput
from maxrm.runner.streams.stdio import InteractiveStdio
from maxrm.wire.channels.terminal_flows import Bridge, Sink, Source
from maxrm.wire.messages import terminal as wire
from maxrm.wire.messages.terminal import FIRST_X11, STDIN
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.loop import Callback, Loop, Timer

# How long the job goes on without a client.
UNCLAIMED_S = 60.0  # no client has connected yet
DESERTED_S = 10.0  # the client closed its connection
CUT_OFF_S = 600.0  # the link to the pool broke, and the client may be waiting too
_DETACH_S = 20.0  # the same, for a job that is then only detached
_SHORT_WAIT_S = 3.0
_REDRAW_S = 0.1


class InteractiveStreams(ClientLink):
    """Holds the job's stdio for a client that may come and go. Make it before the job starts.

    The job gets `fds` as its stdio, `tty` as its controlling terminal, and `variables`. Once a job
    is `detachable`, the loss of its client only detaches it, and its output then never waits.
    """

    def __init__(
        self,
        loop: Loop,
        interactive: Interactive,
        folder: str | None,
        signal_job: Callable[[int], object],
        on_abandoned: Callback,
        on_change: Callback = bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """It listens in `folder`, if given one. `on_change` hears of clients that come and go.

        The time for which it waits for a client is counted on `clock`.
        """
        self._clock, self._give_up_at = clock, 0.0
        super().__init__(loop, None if interactive.detached else "")
        self.detachable = interactive.detached
        self.output_bytes = 0
        self._folder = folder
        self._signal_job, self._on_abandoned, self._on_change = signal_job, on_abandoned, on_change
        self._timer: Timer | None = None
        self._on_done: Callback | None = None
        self._finished: wire.Finished | None = None
        self._abandoned = self._is_wait_short = self._closed = self._must_redraw = False
        self._listener = rendezvous.listen(folder) if folder else None
        if self._listener:
            loop.add_reader(self._listener.fileno(), self._accept)

        self._stdio = stdio = InteractiveStdio(interactive)
        self.fds, self.tty = stdio.theirs, stdio.tty
        self._recent = RecentOutput(SavedOutput(), of_terminal=interactive.pty)
        close = stdio.close_ours
        self._input = Sink(loop, stdio.ours[STDIN], STDIN, self.send, partial(close, STDIN))
        self._outputs = {
            stream: Source(loop, fd, stream, self._on_output, partial(close, stream))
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
        self._give_up_in(None if self.detachable else UNCLAIMED_S)

    def save_output(self) -> bytes:
        """For the image of a job that is stopped. A client that is attached gets the rest here."""
        for source in self._outputs.values():
            source.drain()
        saved = self._recent.saved()
        saved.unseen *= self.client is None
        return encode(saved)

    def restore_output(self, notes: bytes) -> None:
        if notes:
            self._recent = RecentOutput(
                decode(notes, SavedOutput), of_terminal=self.tty is not None
            )

    def unseen_output(self) -> bytes:
        """All recent output of a detached job, if it ends with some that no client has seen."""
        for source in self._outputs.values():
            source.drain()
        is_lost = self.client is None and self._recent.unseen > 0
        return (
            b"".join(data for _, data in self._recent.replay(everything=True)) if is_lost else b""
        )

    def finish(
        self, wait_for_client: bool, on_done: Callback, status: int | None = None, problem: str = ""
    ) -> None:
        """Once no process is left, send the client the last output, close, and call `on_done`.

        Without `wait_for_client`, that takes a few seconds at most. A second call can only shorten
        the wait.
        """
        if self._on_done is None:
            self._input.stop()
            for source in self._outputs.values():
                source.drain()
                source.stop()
            self._finished = wire.Finished(self._stdio.take_unread(), status, problem)
            self.send(self._finished)
        self._on_done = on_done
        is_alone = self._abandoned or self.client is None
        if not self._is_wait_short and (is_alone or not wait_for_client):
            self._give_up_in(0 if is_alone else _SHORT_WAIT_S)
            self._is_wait_short = True

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        super().close()
        if self._timer:
            self._timer.cancel()
        self._input.stop()
        for source in self._outputs.values():
            source.stop()
        for bridge in list(self._bridges.values()):
            bridge.close()
        for listener in filter(
            None, (self._listener, self._display.socket if self._display else None)
        ):
            self._loop.remove_reader(listener.fileno())
            listener.close()
        if self._folder:
            rendezvous.remove(self._folder)
        self._stdio.close()

    def _accept(self) -> None:
        assert self._listener
        with suppress(OSError):
            self.adopt(self._listener.accept()[0])

    def _on_output(self, message: wire.TerminalMessage) -> None:
        assert isinstance(message, wire.Data)
        self._recent.add(message.stream, message.data)
        self.output_bytes += len(message.data)
        self.send(message)
        if self.client is None:
            self._outputs[message.stream].taken(len(message.data))

    def _on_connected(self, newcomer: wire.Attached | None) -> None:
        self._give_up_in(None)
        if newcomer:
            self.detachable, self._must_redraw = True, newcomer.replay
            replay = self._recent.replay(everything=newcomer.replay)
            self._recent.unseen = sum(len(data) for _, data in replay)
            for stream, data in replay:
                self.send(wire.Data(stream, data))
            if self._finished:
                self.send(self._finished)
            self._on_new_client()

    def _on_disconnected(self, *, deserted: bool) -> None:
        if self.detachable:
            self._give_up_in(0 if deserted else _DETACH_S)
        else:
            self._give_up_in(DESERTED_S if deserted else CUT_OFF_S)

    def _on_new_client(self) -> None:
        for source in self._outputs.values():
            source.reopen_window()
        self._on_change()

    def _handle(self, message: wire.TerminalMessage) -> None:
        match message:
            case wire.Data(stream=wire.STDIN):
                self._write_input(message.data)
            case wire.Data() | wire.Taken() | wire.Shut() if message.stream in self._bridges:
                self._bridges[message.stream].handle(message)
            case wire.Taken() if message.stream in self._outputs:
                self._recent.unseen -= message.count
                self._outputs[message.stream].taken(message.count)
            case wire.Shut() if message.stream in self._outputs:
                self._outputs[message.stream].stop()
                if self.fds[message.stream] == self.tty and not self._on_done:
                    self._signal_job(signal.SIGHUP)
            case wire.Resize():
                self._resize(message.rows, message.columns)
            case wire.Signal() if message.name in signal.Signals.__members__ and not self._on_done:
                self._signal_job(signal.Signals[message.name])
            case wire.Detach() if not self._on_done:
                self.send(wire.Bye())
                self.detachable = True
                self._give_up()
            case wire.Bye() if self._on_done:
                self.send(wire.Bye())
                self._give_up()

    def _resize(self, rows: int, columns: int) -> None:
        """Programs redraw only for a new size, so a new client first gets a wrong one."""
        if self._must_redraw:
            self._must_redraw = False
            self._stdio.resize(rows + 1, columns)
            self._loop.call_later(_REDRAW_S, partial(self._resize, rows, columns))
        elif not self._closed:
            self._stdio.resize(rows, columns)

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
            self.send(wire.DisplayOpened(stream))
            self._bridges[stream] = Bridge(
                self._loop,
                connection,
                stream,
                self.send,
                lambda: self._bridges.pop(stream),
            )

    def _give_up_in(self, delay_s: float | None) -> None:
        if self._is_wait_short:
            return
        if self._timer:
            self._timer.cancel()
        self._timer = None if delay_s is None else self._loop.call_later(delay_s, self._on_timer)
        self._give_up_at = self._clock() + (delay_s or 0)

    def _on_timer(self) -> None:
        if (left_s := self._give_up_at - self._clock()) > 1 and not self._is_wait_short:
            self._give_up_in(left_s)
        else:
            self._give_up()

    def _give_up(self) -> None:
        if self._on_done:
            self.close()
            self._on_done()
        elif self.detachable:
            self.dismiss(by_another=False)
            self._on_new_client()
        elif not self._abandoned:
            self._abandoned = True
            self._on_abandoned()
