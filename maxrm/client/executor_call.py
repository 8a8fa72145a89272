"""The program of an Executor's jobs. It is run by its path and imports nothing of maxrm.

    serve SOCKET RESULT [FD...]   makes the calls that arrive at a socket in its scratch folder
    once CALL RESULT [FD...]      makes the call in a file, since a cluster's job cannot be reached
    CALL RESULT                   the same, for calls that release 0.1.0 has queued

What a call writes to the descriptors FD is sent with its result. A result that nobody collects is
left in the file RESULT.

A message is a number and a body. To the worker, it is a call, or with a number below 1 the order
to exit with minus that status. From the worker, it is the number of its present call, and once
that has ended a pickled `Outcome` too. A connection can break at any time, as it does in a move,
so the worker begins each one with that message.
"""

import io
import os
import pickle
import select
import signal
import socket
import struct
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

# What `make_call` returned, or nothing if its process died; the call's stdout; and its stderr.
Outcome = tuple[bytes, bytes, bytes]

_HEADER = struct.Struct(">qQ")
_READ_BYTES = 1 << 20
_PATIENCE_S = 60  # for how long an idle worker waits to hear from its client


def pack(number: int, body: bytes = b"") -> bytes:
    return _HEADER.pack(number, len(body)) + body


def take_messages(received: bytearray) -> Iterator[tuple[int, bytes]]:
    """Remove and yield each message that has arrived whole."""
    while len(received) >= _HEADER.size:
        number, size = _HEADER.unpack_from(received)
        if len(received) < (end := _HEADER.size + size):
            return
        body = bytes(memoryview(received)[_HEADER.size : end])
        del received[:end]
        yield number, body


def make_call(call: bytes) -> tuple[bytes, str]:
    """The pickled value and no text, or the pickled exception and its traceback.

    `call` is two pickles: the module search path, and then the function with its arguments.
    """
    import cloudpickle  # if a host lacks it, the call's stderr says so

    try:
        pickles = io.BytesIO(call)
        search_path = pickle.load(pickles)
        # What earlier calls have added stays, as the modules that they imported do.
        sys.path[:] = dict.fromkeys([*search_path, *sys.path])
        function, arguments, keywords = pickle.load(pickles)
        return cloudpickle.dumps(function(*arguments, **keywords)), ""
    except BaseException as error:
        frames = error.__traceback__.tb_next if error.__traceback__ else None
        trace = "".join(traceback.format_exception(type(error), error, frames))
        sys.stderr.write(trace)
        try:
            pickle.loads(pickled := cloudpickle.dumps(error))
        except Exception:
            pickled = pickle.dumps(RuntimeError(f"{type(error).__qualname__}: {error}"))
        return pickled, trace


class _CallProcess:
    """A child that makes one call after another. Its parent can answer while a call runs."""

    def __init__(self, folder: str, captured: list[int], parents_own: list[socket.socket]) -> None:
        self._outputs = {fd: tempfile.TemporaryFile(buffering=0) for fd in captured}  # noqa: SIM115
        self.end, theirs = socket.socketpair()
        self._received = bytearray()
        self.status: int | None = None
        self._pid = os.fork()
        if self._pid == 0:
            for fd, file in self._outputs.items():
                os.dup2(file.fileno(), fd)
                file.close()
            for each in (self.end, *parents_own):
                each.close()
            self._make_calls(theirs, folder)
        theirs.close()

    def _make_calls(self, parent: socket.socket, folder: str) -> NoReturn:
        import ctypes

        flush_c_streams = ctypes.CDLL(None).fflush
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        while data := parent.recv(_READ_BYTES):
            self._received += data
            for _, call in take_messages(self._received):
                os.chdir(folder)
                pickled, trace = make_call(call)
                for stream in (sys.__stdout__, sys.__stderr__):
                    with suppress(OSError, ValueError):
                        print(end="", file=stream, flush=True)
                flush_c_streams(None)
                parent.sendall(pack(bool(trace), pickle.dumps((pickled, trace))))
        sys.exit()

    def begin(self, call: bytes) -> None:
        with suppress(OSError):  # `outcome` reports its death
            self.end.sendall(pack(0, call))

    def outcome(self, is_readable: bool) -> tuple[int, bytes] | None:
        """Whether the call has raised, and its pickled Outcome, once it or the process is over."""
        data = b""
        with suppress(OSError):
            data = self.end.recv(_READ_BYTES) if is_readable else b""
        self._received += data
        has_raised, result = next(take_messages(self._received), (0, b""))
        is_over = bool(result) if data else self._has_ended(0 if is_readable else os.WNOHANG)
        if not is_over:
            return None
        printed = dict.fromkeys((1, 2), b"")
        for fd, file in self._outputs.items():
            file.seek(0)
            printed[fd] = file.read()
            file.truncate(file.seek(0))
        return has_raised, pickle.dumps((result, printed[1], printed[2]))

    def finish(self, *, kill: bool = False) -> None:
        """Without `kill`, it exits as Python does, which closes the files that calls left open."""
        if kill:
            os.kill(self._pid, signal.SIGKILL)
        self.end.close()
        self._has_ended(0)

    def _has_ended(self, options: int) -> bool:
        pid, status = os.waitpid(self._pid, options)
        if pid:
            self.status = os.waitstatus_to_exitcode(status)
        return bool(pid)


class _Worker:
    def __init__(self, result_path: str, captured: list[int]) -> None:
        # Signals to the job are meant for its call, whose fate this process then shares.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        self._folder, self._result_path, self._captured = os.getcwd(), result_path, captured
        self._process = _CallProcess(self._folder, captured, [])
        self._sockets: list[socket.socket] = []  # the listener, and then the client's connection
        self._received, self._unsent = bytearray(), bytearray()
        self._number, self._has_raised, self._outcome = 0, 0, b""

    def listen(self, name: str) -> None:
        os.chdir(os.environ["MAXRM_SCRATCH"])  # its whole path may be too long for a socket
        with suppress(FileNotFoundError):
            os.remove(name)
        self._sockets = [socket.create_server(name, family=socket.AF_UNIX)]

    def begin(self, number: int, call: bytes) -> None:
        if self._number and not self._outcome:  # it was restored from an image of an earlier call
            self._process.finish(kill=True)
            self._process = _CallProcess(self._folder, self._captured, self._sockets)
        self._number, self._outcome = number, b""
        self._report()
        self._process.begin(call)

    def run(self, patience_s: int) -> NoReturn:
        idle_s = 0  # counted in waits, so that a freeze does not use it up
        while (self._number and not self._outcome) or idle_s < patience_s:
            writing = self._sockets[1:] if self._unsent else []
            readable, writable, _ = select.select(
                [self._process.end, *self._sockets], writing, [], 1.0
            )
            is_idle = not (readable or writable) and (self._outcome or not self._number)
            idle_s = idle_s + 1 if is_idle else 0
            if ended := self._process.outcome(self._process.end in readable):
                self._has_raised, self._outcome = ended
                self._report()
            if self._process.status is not None:
                self._share_its_fate(self._process.status)
            self._serve(readable)
        if self._outcome:
            _write(self._result_path, self._outcome)
        self._exit(0 if self._sockets else self._has_raised)

    def _serve(self, readable: list[socket.socket]) -> None:
        if self._sockets and self._sockets[0] in readable:
            self._hang_up()
            self._sockets.append(self._sockets[0].accept()[0])
            self._sockets[1].setblocking(False)
            self._report()
        elif self._sockets[1:] and self._sockets[1] in readable:
            data = b""
            with suppress(OSError):
                data = self._sockets[1].recv(_READ_BYTES)
            self._received += data
            for number, call in take_messages(self._received):
                if number < 1:
                    self._exit(-number)
                self.begin(number, call)
            if not data:
                self._hang_up()
        self._flush()

    def _report(self) -> None:
        self._unsent += pack(self._number, self._outcome)
        self._flush()

    def _flush(self) -> None:
        with suppress(OSError):  # a broken connection is noticed when it is read
            for connection in self._sockets[1:] if self._unsent else ():
                del self._unsent[: connection.send(self._unsent)]

    def _hang_up(self) -> None:
        while self._sockets[1:]:
            self._sockets.pop().close()
        self._received.clear()
        self._unsent.clear()

    def _exit(self, status: int) -> NoReturn:
        self._process.finish(kill=bool(self._number and not self._outcome))
        os._exit(status)

    def _share_its_fate(self, status: int) -> NoReturn:
        import resource

        if not self._sockets:
            _write(self._result_path, self._outcome)
        for connection in self._sockets[1:]:
            with suppress(OSError):
                connection.settimeout(1.0)
                connection.sendall(self._unsent)
        if status < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # keep the call's own core dump
            with suppress(OSError):
                signal.signal(-status, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
            signal.raise_signal(-status)
        os._exit(status)


def _write(path: str, content: bytes) -> None:
    with open(os.open(f"{path}.part", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
    os.replace(f"{path}.part", path)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def main(arguments: list[str]) -> int:
    match arguments:
        case ["serve", name, result_path, *captured]:
            worker = _Worker(result_path, list(map(int, captured)))
            worker.listen(name)
            worker.run(int(os.environ.get("MAXRM_WORKER_PATIENCE_S", _PATIENCE_S)))
        case ["once", call_path, result_path, *captured]:
            worker = _Worker(result_path, list(map(int, captured)))
            worker.begin(1, _read(call_path))
            worker.run(0)
    call_path, result_path = arguments
    pickled, trace = make_call(_read(call_path))
    _write(result_path, pickle.dumps((pickled, trace)))
    return 1 if trace else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
