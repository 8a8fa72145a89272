"""Conventions about signals, for Unix."""

import signal

# A program that stands in for another, as `maxrm run` does, passes these on to it.
FORWARDED = (
    signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2,
)  # fmt: skip


def shell_status(exit_code: int) -> int:
    """A shell's `$?` for an exit code that is negative after a signal, as those of Python are."""
    return exit_code if exit_code >= 0 else 128 - exit_code
