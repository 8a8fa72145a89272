"""Sets up the standard streams, which a caller may have closed or pointed at a full disk."""

import io
import os
import sys
from typing import TYPE_CHECKING

from maxrm.model.errors import MaxrmError
from maxrm.model.platforms import is_unix

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Stdout(io.FileIO):
    """Raises its first failure only, so that the interpreter's last flush is silent."""

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return _written(self, data)
        except OSError as error:
            _discard(self.fileno())
            if isinstance(error, BrokenPipeError):
                raise StdoutClosed from None
            raise MaxrmError(f"cannot write to standard output: {error.strerror}") from None


class _Stderr(io.FileIO):
    """A message that cannot be shown changes neither the work nor the exit status."""

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return _written(self, data)
        except OSError:
            return memoryview(data).nbytes


class StdoutClosed(Exception):
    """Whoever read stdout has closed it, as `head` does."""


def prepare() -> None:
    """Give the process all three streams, able to print any text."""
    if not is_unix():
        # Python's own streams are kept, because only they write Unicode to a Windows console.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        return
    # A closed one would be taken by the first socket or file.
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)
    sys.stdin = sys.stdin or _text(io.BufferedReader(io.FileIO(0, closefd=False)))
    at_once = os.isatty(1) or bool(os.environ.get("PYTHONUNBUFFERED"))
    sys.stdout = _text(io.BufferedWriter(_Stdout(1, "w", closefd=False)), at_once)
    sys.stderr = _text(io.BufferedWriter(_Stderr(2, "w", closefd=False)), True)


def _text(stream: io.BufferedReader | io.BufferedWriter, by_line: bool = False) -> io.TextIOWrapper:
    encoding = sys.getfilesystemencoding()
    return io.TextIOWrapper(stream, encoding, "backslashreplace", line_buffering=by_line)


def _written(file: io.FileIO, data: "ReadableBuffer") -> int:
    while True:
        try:
            return os.write(file.fileno(), data)
        except BlockingIOError:  # another program that shares it has made it non-blocking
            import select

            select.select([], [file], [])


def _discard(fd: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, fd)
    os.close(null)
