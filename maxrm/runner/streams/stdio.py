"""The pipes and the pseudo-terminal of an interactive attempt."""

import fcntl
import os
import termios
from contextlib import suppress

from maxrm.model.spec import Interactive
from maxrm.wire.channels.terminal_modes import apply_modes
from maxrm.wire.messages.terminal import STDERR, STDIN, STDOUT

_PIPE_BYTES = 256 * 1024


class InteractiveStdio:
    """Both ends of each stream. The job's stay open here too, for checkpoints and unread input."""

    def __init__(self, interactive: Interactive) -> None:
        self._open: set[int] = set()
        self.tty: int | None = None
        self._master: int | None = None
        self.ours: dict[int, int] = {}  # by stream; stderr has none if it goes with stdout
        theirs: dict[int, int] = {}
        if interactive.pty:
            self._master, self.tty = self._keep(*os.openpty())
            # CRIU restores the terminal's group, and a user namespace has no name for "tty".
            with suppress(OSError):
                os.fchmod(self.tty, 0o600)
                os.fchown(self.tty, -1, os.getegid())
            if interactive.modes:
                apply_modes(self.tty, interactive.modes)
            self.resize(interactive.rows, interactive.columns)
        for stream in (STDIN, STDOUT, STDERR):
            if (
                self.tty is not None
                and self._master is not None
                and stream not in interactive.pipes
            ):
                theirs[stream] = self.tty
                if stream != STDERR or theirs[STDOUT] != self.tty:
                    (self.ours[stream],) = self._keep(os.dup(self._master))
            elif stream == STDERR and interactive.merged:
                theirs[stream] = theirs[STDOUT]
            elif stream == STDIN:
                theirs[stream], self.ours[stream] = self._keep(*os.pipe())
            else:
                self.ours[stream], theirs[stream] = self._keep(*os.pipe())
        with suppress(OSError):  # each read becomes a message, and large ones cost less for a byte
            fcntl.fcntl(theirs[STDOUT], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        for fd in self.ours.values():
            os.set_blocking(fd, False)
        self.theirs = (theirs[STDIN], theirs[STDOUT], theirs[STDERR])

    @property
    def input_is_terminal(self) -> bool:
        """Whether input goes to the terminal."""
        return self.theirs[STDIN] == self.tty

    def resize(self, rows: int, columns: int) -> None:
        if self.tty is not None:
            with suppress(termios.error, OverflowError):
                termios.tcsetwinsize(self.tty, (rows, columns))

    def end_of_file(self) -> bytes:
        """What to type for the end of input."""
        character: bytes = termios.tcgetattr(self.theirs[STDIN])[6][termios.VEOF]
        return character

    def close_ours(self, stream: int) -> None:
        """On a pipe, the job then finds the end of its input, or gets SIGPIPE."""
        self._open.remove(self.ours[stream])
        os.close(self.ours[stream])

    def take_unread(self) -> bytes:
        """The input that the job has left, a line that was being typed included."""
        fd, unread = self.theirs[STDIN], b""
        with suppress(OSError, termios.error):
            fcntl.fcntl(fd, fcntl.F_SETFL, os.O_NONBLOCK)
            if self.input_is_terminal:
                settings = termios.tcgetattr(fd)
                settings[3] &= ~termios.ICANON
                termios.tcsetattr(fd, termios.TCSANOW, settings)
            while data := os.read(fd, 1024 * 1024):
                unread += data
        return unread

    def close(self) -> None:
        while self._open:
            os.close(self._open.pop())

    def _keep(self, *fds: int) -> tuple[int, ...]:
        self._open.update(fds)
        return fds
