"""Carries a link on an SSH session. Its own threads do all the waiting for the host."""

import logging
import os
import resource
import shlex
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

import paramiko

from maxrm.launch.clusters.transport import ClusterTransport
from maxrm.launch.ssh.login import LoginLimits, SshLogin
from maxrm.launch.transport import LinkTransport, TransportListener, runner_command
from maxrm.model.errors import MaxrmError, NotFound
from maxrm.model.pools.deployment import Deployment
from maxrm.wire.transport.loop import Callback, Loop

log = logging.getLogger(__name__)

_BROKEN = (paramiko.SSHException, OSError, EOFError)
_READ_BYTES = 1024 * 1024
_READS_AHEAD = 4


class RemoteConnector:
    def __init__(self, loop: Loop) -> None:
        logging.getLogger("paramiko").setLevel(logging.CRITICAL)  # its errors are tracebacks
        threading.stack_size(512 * 1024)
        with suppress(ValueError, OSError):
            _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._gates = LoginLimits()
        self._calls: deque[Callback] = deque()
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._woken, False)
        os.set_blocking(self._wake, False)
        loop.add_reader(self._woken, self._run_calls)

    def dial(
        self, deployment: Deployment, user: str, host: str, listener: TransportListener
    ) -> LinkTransport:
        for cluster in deployment.config.clusters:
            if cluster.name == host:
                return ClusterTransport(
                    deployment, cluster, user, self._gates, listener, self._post
                )
        config = next((each for each in deployment.config.hosts if each.name == host), None)
        if not config or not deployment.secrets:
            raise NotFound(f"{host} is not a host of pool {deployment.address.name}")
        login = SshLogin(user, host, deployment.secrets, self._gates)
        start = partial(login.open, config.ip, shlex.join(runner_command(deployment)))
        return SshTransport(host, login, start, listener, self._post)

    def _post(self, call: Callback) -> None:
        """Have the loop make a call. For any thread."""
        self._calls.append(call)
        with suppress(BlockingIOError):
            os.write(self._wake, b".")

    def _run_calls(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._woken, 65536)
        for _ in range(len(self._calls)):
            self._calls.popleft()()


class SshTransport:
    def __init__(
        self,
        host: str,
        login: SshLogin,
        start: Callable[[], paramiko.Channel],
        listener: TransportListener,
        post: Callable[[Callback], None],
    ) -> None:
        self._host = host
        self._login = login
        self._listener = listener
        self._post = post
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._queued_bytes = self._sent_bytes = 0  # each has one thread that writes it
        self._room = threading.Semaphore(_READS_AHEAD)
        self._closed = False
        self.patience_s = 45.0
        threading.Thread(target=self._run, args=(start,), daemon=True).start()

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
        last_call = partial(self._listener.failed, lost)
        try:
            channel = start()
            if self._login.tunnelled:
                self.patience_s = 9.0  # no kernel here sees the far leg of a tunnel die
            threading.Thread(target=self._write, args=(channel,), daemon=True).start()
            said = self._read(channel)
            if channel.get_transport().is_active():
                last_call = partial(self._listener.ended, said)
        except MaxrmError as error:
            last_call = partial(self._listener.failed, str(error))
        except _BROKEN as error:
            reason = f"SSH to {self._host} failed ({error or 'it hung up'}); try 'maxrm doctor'"
            last_call = partial(self._listener.failed, reason)
        except Exception as error:
            log.exception("SSH to %s failed", self._host)
            last_call = partial(self._listener.failed, f"SSH to {self._host} failed: {error}")
        finally:
            self._outbox.put(None)
            self._post(last_call)
            self._login.close()

    def _read(self, channel: paramiko.Channel) -> str:
        """Pass stdout on until it ends, and return the end of stderr."""
        said = b""
        while not self._closed:
            data = channel.recv(_READ_BYTES)
            while channel.recv_stderr_ready():
                said = (said + channel.recv_stderr(_READ_BYTES))[-4096:]
            if not data:
                break
            self._room.acquire()
            self._post(partial(self._deliver, data))
        return said.decode(errors="replace")

    def _deliver(self, data: bytes) -> None:
        self._room.release()
        self._listener.received(data)

    def _write(self, channel: paramiko.Channel) -> None:
        with suppress(*_BROKEN):  # the reader finds the end too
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
