"""A job's standard streams, which a restore replaces, and the logs that its supervisor writes."""

import os
import stat
import termios
from collections.abc import Sequence
from contextlib import suppress

from maxrm.migrate.errors import CheckpointError

TerminalModes = tuple[int | tuple[int, ...], ...]


class JobStdio:
    """`fds` are the job's ends of stdin, stdout and stderr; `logs` are files that maxrm writes.

    The ends must be open now and during a restore, and may be closed after. The logs stay open,
    and come in the same order on every attempt.
    """

    def __init__(self, fds: Sequence[int], logs: Sequence[int] = ()) -> None:
        self.fds = tuple(fds)
        self.logs = tuple(logs)
        self.names = tuple(map(_criu_name, fds))
        self._terminal = next((os.ttyname(fd) for fd in fds if os.isatty(fd)), None)

    def dump_options(self) -> list[str]:
        terminals = {name for name in self.names if name and name.startswith("tty")}
        return [f"--external={name}" for name in terminals]

    def replacements(self, old_names: Sequence[str | None]) -> dict[str, int]:
        """The descriptor that takes the place of each stream in an image."""
        if [name and name[:3] for name in old_names] != [name and name[:3] for name in self.names]:
            raise CheckpointError("the job's input or output is of another kind than it was")
        return {name: fd for name, fd in zip(old_names, self.fds, strict=True) if name}

    def log_paths(self) -> list[str]:
        return [os.readlink(f"/proc/self/fd/{fd}") for fd in self.logs]

    def sync_logs(self) -> tuple[int, ...]:
        """The size of each log, up to which it is now durable and visible to other hosts."""
        for fd in self.logs:
            os.fsync(fd)
        return tuple(os.fstat(fd).st_size for fd in self.logs)

    def roll_back_logs(self, sizes: Sequence[int]) -> None:
        """Drop what the job wrote after its image, since it is about to write that again."""
        for fd, size in zip(self.logs, sizes, strict=False):
            if os.fstat(fd).st_size > size:
                os.ftruncate(fd, size)
            os.lseek(fd, 0, os.SEEK_END)

    def terminal_modes(self) -> TerminalModes:
        if self._terminal is None:
            return ()
        fd = os.open(self._terminal, os.O_RDONLY | os.O_NOCTTY)
        try:
            *flags, keys = termios.tcgetattr(fd)
        except termios.error:
            raise CheckpointError("its terminal has been closed") from None
        finally:
            os.close(fd)
        return (*flags, tuple(key if isinstance(key, int) else ord(key) for key in keys))

    def set_terminal_modes(self, modes: TerminalModes) -> None:
        fd = next(filter(os.isatty, self.fds), None)
        if modes and fd is not None:
            values = [mode if isinstance(mode, int) else list(mode) for mode in modes]
            with suppress(termios.error):
                termios.tcsetattr(fd, termios.TCSANOW, values)


def _criu_name(fd: int) -> str | None:
    """None for a file or a device, which CRIU opens again by its path."""
    status = os.fstat(fd)
    if stat.S_ISFIFO(status.st_mode):
        name = os.readlink(f"/proc/self/fd/{fd}")
        return name if name.startswith("pipe:") else None
    return f"tty[{status.st_rdev:x}:{status.st_dev:x}]" if os.isatty(fd) else None
