"""Opens one SSH session. Everything here blocks, and runs in the thread of its link."""

import random
import socket
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial

import paramiko

from maxrm.launch.ssh.fair_semaphore import FairSemaphore
from maxrm.launch.ssh.host_keys import KnownHostKeys, look_up
from maxrm.launch.ssh.penalties import ServerPenalty
from maxrm.launch.ssh.settings import SshSettings, resolve
from maxrm.model.errors import Refused, Unavailable
from maxrm.model.pools.deployment import SchedulerSecrets

_CONNECT_TIMEOUT_S = 6.0
_BANNER_TIMEOUT_S = 15.0
_HANDSHAKE_TIMEOUT_S = 30.0
_TRIES = 4
_WINDOW_BYTES = 16 * 1024 * 1024
_PACKET_BYTES = 128 * 1024
# The kernel finds a dead host in about 7 s, at no cost to this process.
_TCP_OPTIONS = {
    "TCP_NODELAY": 1,
    "TCP_KEEPIDLE": 2,
    "TCP_KEEPINTVL": 1,
    "TCP_KEEPCNT": 5,
    "TCP_USER_TIMEOUT": 7000,
}


class _ClosedBeforeBanner(Unavailable):
    """sshd hung up before its banner, as it does at random beyond MaxStartups."""


class KeyRefused(Refused):
    """The user's authorized_keys lacks the pool's line, or sshd does not read it."""


class LoginLimits:
    """Limits how many logins of one launcher proceed at once."""

    def __init__(self) -> None:
        self.cpu = FairSemaphore(8, expire_s=2.0)
        self._lock = threading.Lock()
        self._servers: dict[object, FairSemaphore] = defaultdict(
            lambda: FairSemaphore(4, expire_s=120.0)
        )
        self._penalties: dict[object, ServerPenalty] = defaultdict(ServerPenalty)
        self._tunnels = FairSemaphore(4, expire_s=5.0)

    def server(self, settings: SshSettings) -> AbstractContextManager[None]:
        """Stay well under the ten unauthenticated connections that sshd allows by default."""
        with self._lock:
            return self._servers[settings.gateway, settings.hostname, settings.port].acquired()

    def penalty(self, settings: SshSettings) -> ServerPenalty:
        with self._lock:
            return self._penalties[settings.gateway, settings.hostname, settings.port]

    def gateway(self, settings: SshSettings) -> AbstractContextManager[None]:
        """One limit covers all jump hosts, since a ProxyCommand does not say which it uses."""
        return self._tunnels.acquired() if settings.gateway else nullcontext()


class SshLogin:
    """One SSH connection. `close` releases whatever `open` has made, even if that failed."""

    def __init__(
        self, user: str, host: str, secrets: SchedulerSecrets, limits: LoginLimits
    ) -> None:
        self._user, self._host = user, host
        self._secrets = secrets
        self._limits = limits
        self._cleanup = ExitStack()
        self._socket: socket.socket | None = None
        self.tunnelled = False
        self.address = ""  # the host's name or IP, with any alias resolved

    def open(self, ip: str | None, command: str) -> paramiko.Channel:
        """Log in and run a command. Raises a MaxrmError, or an error of paramiko or a socket."""
        with self._limits.cpu.acquired():
            settings = resolve(self._host, ip, self._secrets.ssh_config_file)
            known = look_up(settings, self._secrets.known_hosts_file)
        self.address, penalty = settings.hostname, self._limits.penalty(settings)
        with self._limits.server(settings):
            if penalty.bars(self._user):
                raise self._refusal()
            with self._limits.gateway(settings):
                connection = self._connect_with_retries(settings)
            with self._limits.cpu.acquired():
                transport = self._handshake(connection, known)
            authenticate = partial(self._authenticate, transport)
            if not penalty.try_login(self._user, transport.remote_version, authenticate):
                raise self._refusal()
        # paramiko's thread would otherwise wake ten times a second; `interrupt` wakes it instead.
        connection.settimeout(60.0)
        channel = transport.open_session(timeout=_HANDSHAKE_TIMEOUT_S)
        channel.exec_command(command.encode("utf-8", "surrogateescape"))
        return channel

    def interrupt(self) -> None:
        """Make whatever waits on the connection fail. Any thread may call this."""
        if connection := self._socket:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()
        self._cleanup.close()

    def _connect_with_retries(self, settings: SshSettings) -> socket.socket:
        for pause_s in range(1, _TRIES):
            try:
                return self._connect(settings)
            except _ClosedBeforeBanner:
                self.close()
                time.sleep(random.uniform(0.1, 0.5) * pause_s)
        return self._connect(settings)

    def _connect(self, settings: SshSettings) -> socket.socket:
        """Connect, and wait until sshd has begun to send its banner."""
        command = settings.tunnel_command(self._user, self._secrets.ssh_config_file)
        self.tunnelled = command is not None
        with tempfile.TemporaryFile() as stderr:
            connection = (
                self._tunnel(command, stderr.fileno()) if command else _connect_tcp(settings)
            )
            self._socket = self._cleanup.enter_context(connection)
            connection.settimeout(_BANNER_TIMEOUT_S)
            try:
                with suppress(ConnectionError):
                    start = connection.recv(7, socket.MSG_PEEK)
                    if start == b"Not all":  # "Not allowed at this time"
                        raise Unavailable(
                            f"sshd on {self._host} turns the scheduler's host away for now; see "
                            "its log for PerSourcePenalties or MaxStartups"
                        )
                    if start not in (b"", b"Exceede"):
                        return connection
            except TimeoutError:
                raise Unavailable(
                    f"sshd on {self._host} says nothing; the host may be overloaded or hung"
                ) from None
            if not command:
                raise _ClosedBeforeBanner(
                    f"sshd on {self._host} keeps hanging up; see its MaxStartups and hosts.deny"
                )
            stderr.seek(0)
            message = " ".join(stderr.read(2000).decode(errors="replace").split())
        kind = (
            _ClosedBeforeBanner
            if "kex_exchange_identification" in message or not message
            else Unavailable
        )
        raise kind(
            f"cannot reach {self._host} through {settings.gateway} ({message or 'it hung up'}); "
            f"'ssh {self._host}' must work on the scheduler's host with no agent or password"
        )

    def _tunnel(self, command: list[str], stderr: int) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            fd = theirs.fileno()
            child = subprocess.Popen(
                command, stdin=fd, stdout=fd, stderr=stderr, start_new_session=True
            )
        self._cleanup.callback(child.wait)
        self._cleanup.callback(child.kill)
        return ours

    def _handshake(self, connection: socket.socket, known: KnownHostKeys) -> paramiko.Transport:
        transport = paramiko.Transport(
            connection, default_window_size=_WINDOW_BYTES, default_max_packet_size=_PACKET_BYTES
        )
        self._cleanup.callback(transport.close)
        transport.handshake_timeout = transport.auth_timeout = _HANDSHAKE_TIMEOUT_S
        options = transport.get_security_options()
        options.key_types = known.ranked(tuple(options.key_types))
        options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)
        transport.start_client(timeout=_HANDSHAKE_TIMEOUT_S)
        shown = transport.get_remote_server_key()
        certificate = shown.public_blob.key_blob if shown.public_blob else None
        known.verify((shown.get_name(), shown.get_base64()), certificate)
        return transport

    def _authenticate(self, transport: paramiko.Transport) -> bool:
        try:
            transport.auth_publickey(self._user, self._key())
        except paramiko.AuthenticationException:
            if not transport.is_active():
                raise
        return transport.is_authenticated()

    def _refusal(self) -> KeyRefused:
        return KeyRefused(
            f"{self._host} does not let the pool log in as {self._user}; run 'maxrm join' "
            "again (or 'maxrm up'), and see that ~/.ssh/authorized_keys there can be read "
            "by sshd and written by nobody else"
        )

    def _key(self) -> paramiko.PKey:
        try:
            return paramiko.PKey.from_path(self._secrets.job_key_file)
        except (OSError, ValueError, TypeError, paramiko.SSHException) as error:
            raise Refused(f"the pool's SSH key is unusable ({error}); run 'maxrm up'") from None


def _connect_tcp(settings: SshSettings) -> socket.socket:
    host, place = settings.alias, f"{settings.hostname} port {settings.port}"
    try:
        connection = socket.create_connection(
            (settings.hostname, settings.port), _CONNECT_TIMEOUT_S
        )
    except (socket.gaierror, UnicodeError):
        raise Unavailable(
            f'the name {settings.hostname} does not resolve; give {host} an IP="..." in the '
            "pool file"
        ) from None
    except ConnectionRefusedError:
        raise Unavailable(f"nothing listens on {place}; start sshd on {host}") from None
    except OSError as error:
        raise Unavailable(
            f"cannot connect to {place} ({error.strerror or error}); {host} may be off, asleep "
            "or behind a firewall"
        ) from None
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_OPTIONS.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection
