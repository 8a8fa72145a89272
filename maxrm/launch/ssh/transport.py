"""Carries a link over an SSH session."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

import paramiko

from maxrm.launch.ssh.login import SshLogin
from maxrm.launch.transport import TransportListener
from maxrm.model.errors import MaxrmError
from maxrm.wire.transport.loop import Callback

log = logging.getLogger(__name__)

_CONNECTION_ERRORS = (paramiko.SSHException, OSError, EOFError)
_READ_BYTES = 1024 * 1024
_READS_AHEAD = 4


class SshTransport:
    """One thread logs in and reads, and another writes, so the launcher's loop never waits."""

    def __init__(
        self,
        host: str,
        login: SshLogin,
        start: Callable[[], paramiko.Channel],
        listener: TransportListener,
        call_in_loop: Callable[[Callback], None],
    ) -> None:
        self._host = host
        self._login = login
        self._listener = listener
        self._call_in_loop = call_in_loop
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._queued_bytes = self._sent_bytes = 0  # only one thread writes each
        self._read_slots = threading.Semaphore(_READS_AHEAD)
        self._closed = False
        self.ping_timeout_s = 45.0
        threading.Thread(target=self._run, args=(start,), daemon=True).start()

    @property
    def address(self) -> str:
        return self._login.address

    @property
    def backlog(self) -> int:
        return self._queued_bytes - self._sent_bytes

    def send(self, data: bytes) -> None:
        self._queued_bytes += len(data)
        self._outbox.put(data)

    def close(self) -> None:
        self._closed = True
        self._login.interrupt()

    def _run(self, start: Callable[[], paramiko.Channel]) -> None:
        lost = f"the SSH connection to {self._host} broke; it may be off, asleep or cut off"
        final_call = partial(self._listener.failed, lost)
        try:
            channel = start()
            if self._login.tunnelled:
                self.ping_timeout_s = 9.0  # TCP keepalives do not cover the far part of a tunnel
            threading.Thread(target=self._write, args=(channel,), daemon=True).start()
            stderr = self._read(channel)
            if channel.get_transport().is_active():
                final_call = partial(self._listener.ended, stderr)
        except MaxrmError as error:
            final_call = partial(self._listener.failed, str(error))
        except _CONNECTION_ERRORS as error:
            reason = f"SSH to {self._host} failed ({error or 'it hung up'}); try 'maxrm doctor'"
            final_call = partial(self._listener.failed, reason)
        except Exception as error:
            log.exception("SSH to %s failed", self._host)
            final_call = partial(self._listener.failed, f"SSH to {self._host} failed: {error}")
        finally:
            self._outbox.put(None)
            self._call_in_loop(final_call)
            self._login.close()

    def _read(self, channel: paramiko.Channel) -> str:
        """Pass stdout on until it ends, and return the end of stderr."""
        stderr = b""
        while not self._closed:
            data = channel.recv(_READ_BYTES)
            while channel.recv_stderr_ready():
                stderr = (stderr + channel.recv_stderr(_READ_BYTES))[-4096:]
            if not data:
                break
            self._read_slots.acquire()
            self._call_in_loop(partial(self._deliver, data))
        return stderr.decode(errors="replace")

    def _deliver(self, data: bytes) -> None:
        self._read_slots.release()
        self._listener.received(data)

    def _write(self, channel: paramiko.Channel) -> None:
        with suppress(*_CONNECTION_ERRORS):  # the reading thread reports the failure
            while (data := self._outbox.get()) is not None:
                while len(data) < 32_768 and not self._outbox.empty():
                    if (more := self._outbox.get()) is None:
                        return
                    data += more
                # sendall would copy the rest of a large message after each packet.
                sent = 0
                while sent < len(data):
                    if not (count := channel.send(data[sent : sent + 32_768])):
                        return
                    sent += count
                self._sent_bytes += sent
