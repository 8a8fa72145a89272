"""Attaches a login to the one runner of its user and pool, and starts it if there is none.

The login's process hands its standard input and output to the runner, so nothing is relayed. It
stays alive only to keep the login open. A new link replaces the old one.
"""

import fcntl
import os
import signal
import socket
import time
import traceback
from contextlib import suppress
from typing import NoReturn

from maxrm.model.errors import MaxrmError, Unavailable
from maxrm.runner import unix_sockets
from maxrm.runner.daemon.logins import ACCEPTED, LINK, STOP, send_problem
from maxrm.runner.daemon.replacement import end_runner_of_other_release
from maxrm.runner.layout import Layout

_TIMEOUT_S = 30.0
_MAX_STARTS = 3
_MAX_LOG_BYTES = 1024 * 1024


def attach_login(pool_id: str, layout: Layout, *, stop: bool) -> None:
    """Give the runner this process's link, or stop the runner. Return once it has hung up."""
    if not stop:
        end_runner_of_other_release(layout.socket)
    deadline, starts = time.monotonic() + _TIMEOUT_S, 0
    while time.monotonic() < deadline:
        if (runner := unix_sockets.connect(layout.socket)) is None:
            if starts == _MAX_STARTS:
                break
            if (runner := _start_runner(pool_id, layout)) is None:
                time.sleep(0.01)
                continue
            starts += 1
        with runner:
            if _hand_over(runner, stop):
                return
    raise Unavailable(f"the runner does not start or does not answer; see {layout.log}")


def _hand_over(runner: socket.socket, stop: bool) -> bool:
    """Return False if the runner exited before it accepted the request, as an idle one may."""
    reply = b""
    with suppress(ConnectionError, TimeoutError):
        runner.settimeout(_TIMEOUT_S)
        socket.send_fds(runner, [STOP if stop else LINK], [] if stop else [0, 1])
        reply = runner.recv(1)
        runner.settimeout(None)
        while more := runner.recv(4096):
            reply += more
    if problem := reply.removeprefix(ACCEPTED):
        raise Unavailable(problem.decode(errors="replace"))
    return reply == ACCEPTED


def _start_runner(pool_id: str, layout: Layout) -> socket.socket | None:
    """Start a runner and connect to it. Return None if another process holds the runner's lock."""
    layout.make()
    lock = os.open(layout.lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(lock), os.stat(layout.lock)):
                return None  # a runner that was stopped has just removed the file
        except (BlockingIOError, FileNotFoundError):
            return None
        with suppress(FileNotFoundError):
            os.unlink(layout.socket)
        with unix_sockets.listen(layout.socket) as listener:
            if child := os.fork():
                os.waitpid(child, 0)
            else:
                _detach_and_run(pool_id, layout, listener, lock)
            return unix_sockets.connect(layout.socket)
    finally:
        os.close(lock)


def _detach_and_run(pool_id: str, layout: Layout, listener: socket.socket, lock: int) -> NoReturn:
    status = 1
    try:
        if os.fork():
            os._exit(0)
        _detach_from_login(layout.log)
        from maxrm.runner.daemon.service import Runner
        from maxrm.system.linux import process_control

        process_control.close_all_but([listener.fileno(), lock])
        try:
            runner = Runner(pool_id, layout, listener)
        except MaxrmError as error:
            listener.settimeout(_TIMEOUT_S)
            caller = listener.accept()[0]
            caller.recv(1)
            send_problem([caller], str(error))
        else:
            runner.run()
            status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _detach_from_login(log: str) -> None:
    """Keep nothing of the login that jobs could inherit, or that would hold it open."""
    os.setsid()
    os.chdir("/")
    os.umask(0o077)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        with suppress(OSError):
            signal.signal(number, signal.SIG_DFL)
    null = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(null, fd)
    with suppress(OSError):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
        if os.fstat(2).st_size > _MAX_LOG_BYTES:
            os.ftruncate(2, 0)
