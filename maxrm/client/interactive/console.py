"""The caller's side of an interactive job: its descriptors, its terminal and its signals."""

import os
import signal
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from maxrm.client.interactive.interrupted import Interrupted
from maxrm.model.spec import Interactive
from maxrm.system.signals import FORWARDED
from maxrm.wire.channels.terminal_modes import read_modes
from maxrm.wire.messages.terminal import STDERR

# Back to the main screen with the cursor where it is, a visible cursor, plain keys, and no mouse.
_RESET = b"\x1b[?1047l\x1b[?1;1000;1002;1003;1004;1006;2004l\x1b[?25h\x1b>\x1b[0m\r\n"


class Console:
    """The caller's three streams, and the mode of its terminal if they are one."""

    def __init__(self, stdin: int | None, stdout: int, stderr: int, pty: bool | None) -> None:
        self.stdout, self.stderr = stdout, stderr
        keyboard = stdin if stdin is not None and os.isatty(stdin) else None
        if keyboard is not None and _in_background(keyboard):
            keyboard = stdin = None
        self.stdin = stdin
        self.pty = (keyboard is not None and os.isatty(stdout)) if pty is None else pty
        self._keyboard = keyboard if self.pty else None
        self._cooked: list[Any] | None = None

    def wiring(self, x11: bool) -> Interactive:
        """How the job's streams must be set up to match the caller's."""
        merged = os.path.sameopenfile(self.stdout, self.stderr)
        inside = os.environ.get("MAXRM_JOB_ID")
        if not self.pty:
            return Interactive(merged=merged, x11=x11, inside=inside)
        rows, columns = self.size()
        return Interactive(
            pty=True,
            rows=rows,
            columns=columns,
            modes=b"" if self._keyboard is None else read_modes(self._keyboard),
            pipes=() if merged or os.isatty(self.stderr) else (STDERR,),
            x11=x11,
            inside=inside,
        )

    @property
    def has_keyboard(self) -> bool:
        return self._keyboard is not None

    def size(self) -> tuple[int, int]:
        for fd in (self.stdout, self._keyboard):
            if fd is not None:
                with suppress(termios.error):
                    return termios.tcgetwinsize(fd)
        return 24, 80

    def enter_raw_mode(self) -> None:
        """Make the terminal raw, so that the job's terminal interprets every key."""
        if self._keyboard is not None and self._cooked is None:
            with suppress(termios.error):
                self._cooked = termios.tcgetattr(self._keyboard)
                tty.setraw(self._keyboard, termios.TCSADRAIN)

    def restore_mode(self) -> None:
        if self._keyboard is not None and self._cooked is not None:
            with suppress(termios.error):
                termios.tcsetattr(self._keyboard, termios.TCSADRAIN, self._cooked)
            self._cooked = None

    def leave_screen(self, why: str) -> None:
        """Undo what a job that goes on elsewhere may have set in the terminal."""
        if self.pty and os.isatty(self.stdout):
            with suppress(OSError):
                os.write(self.stdout, _RESET)
        self.restore_mode()
        if why:
            self.notify(why)

    def notify(self, text: str) -> None:
        line = "maxrm: " + "".join(char if char.isprintable() else "?" for char in text)
        with suppress(OSError):
            os.write(self.stderr, (f"\r\n{line}\r\n" if self._cooked else f"{line}\n").encode())


def _in_background(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) != os.getpgrp()
    except OSError:
        return False  # it is not this process's terminal, so job control does not apply


class SignalForwarder:
    """Collects signals while `forwarding`, and otherwise raises Interrupted for them.

    Outside the main thread it does nothing.
    """

    def __init__(self) -> None:
        self.forwarding = False
        self.fd = -1  # readable when there may be something to `take`
        self._pending: list[signal.Signals] = []

    @contextmanager
    def caught(self) -> Iterator[None]:
        with ExitStack() as stack:
            self.fd, wake = os.pipe()
            for fd in (self.fd, wake):
                os.set_blocking(fd, False)
                stack.callback(os.close, fd)
            if threading.current_thread() is threading.main_thread():
                stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wake))
                for number in (*FORWARDED, signal.SIGWINCH, signal.SIGTSTP):
                    if signal.getsignal(number) not in (signal.SIG_IGN, None):  # as under nohup
                        stack.callback(signal.signal, number, signal.signal(number, self._note))
                # In the background, a read must then fail instead of stopping this process.
                before = signal.signal(signal.SIGTTIN, signal.SIG_IGN)
                stack.callback(signal.signal, signal.SIGTTIN, before or signal.SIG_DFL)
            yield

    def take(self) -> list[signal.Signals]:
        with suppress(BlockingIOError):
            os.read(self.fd, 4096)
        pending, self._pending = self._pending, []
        return pending

    def _note(self, number: int, _: object) -> None:
        if self.forwarding or number == signal.SIGWINCH:
            self._pending.append(signal.Signals(number))
        elif number == signal.SIGTSTP:
            os.kill(os.getpid(), signal.SIGSTOP)
        else:
            # Python drops an exception that lands in a finaliser, and `take` then has the signal.
            self._pending.append(signal.Signals(number))
            raise Interrupted(number)
