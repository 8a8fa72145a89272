"""Serves a channel in a process of its own, so that a slow disk never stalls the runner."""

import gc
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from maxrm.migrate.errors import CheckpointError
from maxrm.model.errors import MaxrmError
from maxrm.system.linux.process_control import close_all_but
from maxrm.wire.channels.blocking import BlockingChannel, ChannelBroken, Declined
from maxrm.wire.messages.link import ChannelService
from maxrm.wire.messages.streams import Failed


def start_helper(service: ChannelService, user_folder: str) -> socket.socket:
    """Start a helper and return the runner's end of its channel. Closing that ends it."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1024 * 1024)
        in_background(lambda: serve_and_report(theirs, service, user_folder), keep=theirs.fileno())
        return ours.dup()


def in_background(work: Callable[[], object], keep: int = 2) -> None:
    """Run `work` in a process that needs no reaping. It keeps only the descriptor `keep`."""
    if (child := os.fork()) == 0:
        try:
            if os.fork() == 0:
                detach_from_parent(keep)
                work()
        finally:
            os._exit(0)
    with suppress(ChildProcessError):
        os.waitpid(child, 0)


def detach_from_parent(keep: int) -> None:
    """In a forked child, reset the signal handlers and close every descriptor except `keep`."""
    gc.freeze()  # collecting the parent's objects would close descriptors that are reused here
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    close_all_but([keep])
    nothing = os.open(os.devnull, os.O_RDWR)
    for fd in {0, 1} - {keep}:
        os.dup2(nothing, fd)


def serve_and_report(end: socket.socket, service: ChannelService, user_folder: str) -> None:
    """Serve a channel, and tell its other end of any failure."""
    try:
        from maxrm.runner.streams.services import serve

        serve(end, service, user_folder)
    except ChannelBroken:
        pass
    except Exception as error:
        BlockingChannel.on_socket(end).send(explain(error))


def explain(error: BaseException) -> Failed:
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return Failed(f"{place}{error.strerror or error}", error.errno or 0)
    if isinstance(error, CheckpointError):
        return Failed(str(error), kind=error.kind)
    if isinstance(error, Declined):
        return error.failure
    return Failed(str(error) if isinstance(error, MaxrmError) else repr(error))
