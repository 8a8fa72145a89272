"""Reads files as editors of any system save them, as text with plain line ends."""

import codecs
import sys

from maxrm.model.errors import InvalidInput
from maxrm.model.spec import MAX_LINES_BYTES

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_start(path: str, most_bytes: int) -> bytes:
    """Up to one byte more than `most_bytes` of the file, or of stdin for `-`."""
    try:
        if path == "-":
            return sys.stdin.buffer.read(most_bytes + 1)
        with open(path, "rb") as file:
            return file.read(most_bytes + 1)
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise InvalidInput(f"{path!r} cannot be the name of a file") from None


def decode(data: bytes, name: str) -> str:
    """The text, in which bytes that are not UTF-8 are kept as surrogate escapes.

    A file with NUL bytes, such as a script with an archive at its end, is not altered.
    """
    for mark, encoding in (*_MARKS, (b"#\0", "utf-16-le"), (b"\0#", "utf-16-be")):
        if data.startswith(mark):
            try:
                data = data.decode(encoding).encode()
            except UnicodeError:
                raise InvalidInput(f"{name} is damaged {encoding}; save it as UTF-8") from None
            break
    if b"\0" not in data:
        while data.startswith(codecs.BOM_UTF8):
            data = data.removeprefix(codecs.BOM_UTF8)
        # A lone CR is a line end only in a file that has no other kind.
        ends = b"\r" if b"\n" not in data else b"\r\n"
        data = data.replace(b"\r\r\n", b"\n").replace(ends, b"\n").rstrip(b"\x1a")
    return data.decode(sys.getfilesystemencoding(), "surrogateescape")


def encode(text: str) -> bytes:
    """The inverse of `decode`. Unlike `os.fsencode`, it restores stray bytes on Windows too."""
    return text.encode(sys.getfilesystemencoding(), "surrogateescape")


def read_text(path: str) -> str:
    data = read_start(path, MAX_LINES_BYTES)
    if len(data) > MAX_LINES_BYTES:
        raise InvalidInput(f"{path} is over the limit of {MAX_LINES_BYTES >> 20} MiB; split it")
    return decode(data, path)


def output_of(command: str) -> str:
    """What a command prints. As in HTCondor, it is split into words, and no shell reads it."""
    import shlex
    import subprocess

    try:
        with subprocess.Popen(
            shlex.split(command), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        ) as process:
            assert process.stdout
            if len(data := process.stdout.read(MAX_LINES_BYTES + 1)) > MAX_LINES_BYTES:
                process.kill()
                raise InvalidInput(f"{command.strip()!r} prints over {MAX_LINES_BYTES >> 20} MiB")
    except (OSError, ValueError, IndexError) as error:
        raise InvalidInput(f"cannot run {command.strip()!r}: {error}") from None
    if process.returncode:
        raise InvalidInput(f"{command.strip()!r} exited with {process.returncode}")
    return decode(data, command)


def read_lines(path: str) -> tuple[str, ...]:
    """The lines of a file that are not blank, each as it stands."""
    lines = tuple(line for line in read_text(path).split("\n") if line.strip())
    if not lines:
        raise InvalidInput(f"{'stdin' if path == '-' else path} has no lines, so no tasks", "lines")
    return lines
