"""A terminal with a person at it, for commands that a test pool spawns."""

import os
import select
import termios
import time

PATIENCE_S = 60


class Terminal:
    def __init__(self, place, *argv, size=(24, 80), **options):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.master, size)
        self.modes = termios.tcgetattr(self.slave)
        self.screen, self._seen = b"", 0
        options = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave) | options
        self.process = place.spawn("setsid", "-cw", *argv, start_new_session=False, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        """Waits until `text` appears after what was last expected."""
        deadline = time.monotonic() + PATIENCE_S
        while (found := self.screen.find(text.encode(), self._seen)) < 0:
            left_s = max(deadline - time.monotonic(), 0)
            assert select.select([self.master], [], [], left_s)[0], (text, self.screen)
            self.screen += os.read(self.master, 65536)
        self._seen = found + len(text.encode())

    def status(self):
        """The exit status. The terminal must be as it was found."""
        status = self.process.wait(PATIENCE_S)
        assert termios.tcgetattr(self.slave) == self.modes
        return status
