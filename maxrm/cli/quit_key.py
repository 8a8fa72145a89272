"""The key that ends a live view."""

import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from maxrm.model.platforms import is_unix


@contextmanager
def quit_key() -> Iterator[Callable[[float], bool]]:
    """Yields a function that waits so many seconds, and tells whether q was pressed meanwhile."""
    if not (is_unix() and sys.stdin.isatty()):
        yield threading.Event().wait  # nothing sets it, so only Ctrl-C ends the view
        return
    import termios
    import tty

    def is_pressed_within(seconds: float) -> bool:
        return bool(select.select([0], [], [], seconds)[0]) and os.read(0, 1) in (b"q", b"Q", b"")

    before = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield is_pressed_within
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)
