"""Carries a link to a cluster. The far end is an adapter in a thread of this process."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

import paramiko
from msgspec.structs import replace

from maxrm.launch.clusters.access import BATCH_SYSTEMS, root_of
from maxrm.launch.clusters.adapter import ClusterAdapter
from maxrm.launch.clusters.session import LoginNodeSession, RemoteError
from maxrm.launch.ssh.login import KeyRefused, LoginLimits, SshLogin
from maxrm.launch.ssh.settings import resolve
from maxrm.launch.transport import TransportListener
from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.pools.config import ClusterConfig
from maxrm.model.pools.deployment import Deployment
from maxrm.wire.messages import link
from maxrm.wire.transport.frames import FrameReader, frame
from maxrm.wire.transport.loop import Callback

log = logging.getLogger(__name__)

_ANSWER_TIMEOUT_S = 300.0  # longer than the login node lets a command take
_SHORTEST_LINK_S = 5.0


class ClusterTransport:
    ping_timeout_s = 60.0
    address = ""
    backlog = 0  # the scheduler bounds the orders, and a client waits for each range

    def __init__(
        self,
        deployment: Deployment,
        cluster: ClusterConfig,
        user: str,
        limits: LoginLimits,
        listener: TransportListener,
        call_in_loop: Callable[[Callback], None],
    ) -> None:
        """`call_in_loop` has the launcher's loop make a call."""
        secrets = deployment.secrets
        if not secrets or not secrets.cluster_key_file:
            raise Refused("the pool has no key for clusters; run 'maxrm up' again")
        self._deployment, self._cluster, self._user = deployment, cluster, user
        self._secrets = replace(secrets, job_key_file=secrets.cluster_key_file)
        self._limits, self._listener, self._call_in_loop = limits, listener, call_in_loop
        self._login: SshLogin | None = None
        self._reader: FrameReader[link.ToRunner] = FrameReader(link.ToRunner)
        self._inbox: SimpleQueue[link.ToRunner] = SimpleQueue()
        self._closed = False
        threading.Thread(target=self._run, daemon=True).start()

    def send(self, data: bytes) -> None:
        for message in self._reader.feed(data):
            if isinstance(message, link.Ping):  # the thread may be waiting for a slow controller
                self._emit(link.Pong())
            else:
                self._inbox.put(message)

    def close(self) -> None:
        self._closed = True
        if self._login:
            self._login.interrupt()

    def _emit(self, message: link.FromRunner) -> None:
        """Pass a message to the link, as if a runner had sent it."""
        self._call_in_loop(partial(self._listener.received, frame(message)))

    def _advice(self) -> str:
        if self._user == self._deployment.account:
            return "run 'maxrm up' again"
        return f"run 'maxrm join {self._deployment.host} --cluster {self._cluster.name}'"

    def _run(self) -> None:
        name, reason = self._cluster.name, ""
        quiet_until = 0.0
        try:
            adapter = self._open()
            quiet_until = time.monotonic() + _SHORTEST_LINK_S
            self._serve(adapter)
        except KeyRefused:
            reason = f"{name} does not let the pool log in for {self._user}; {self._advice()}"
        except MaxrmError as error:
            reason = str(error)
        except RemoteError as error:
            reason = f"the pool's records in {self._user}'s home on {name} are unusable: {error}"
        except (paramiko.SSHException, OSError, EOFError) as error:
            reason = f"SSH to {name} failed ({str(error) or 'it does not answer'})"
        except Exception as error:
            log.exception("the link to %s failed", name)
            reason = f"{name} cannot be understood: {error}"
        finally:
            if self._login:
                self._login.close()
            # The scheduler reopens a broken link at once, which must not become a flood of logins.
            time.sleep(max(quiet_until - time.monotonic(), 0))
            self._call_in_loop(partial(self._listener.failed, reason))

    def _open(self) -> ClusterAdapter:
        """Log in. Only the pool's account uses a login name from the pool file or ssh's config."""
        name, account = self._cluster.name, self._user
        if self._user == self._deployment.account:
            account = resolve(name, None, self._secrets.ssh_config_file).user or account
        self._login = SshLogin(account, name, self._secrets, self._limits)
        channel = self._login.open(None, "true")
        channel.settimeout(_ANSWER_TIMEOUT_S)
        root = root_of(self._deployment.address.pool_id, name)
        session = LoginNodeSession(channel, name, self._user, root, self._advice())
        self._call_in_loop(partial(self._listener.received, link.GREETING))
        return ClusterAdapter(
            session, BATCH_SYSTEMS[self._cluster.kind], self._cluster, account, self._emit
        )

    def _serve(self, adapter: ClusterAdapter) -> None:
        while not self._closed and not adapter.idle:
            adapter.work()
            with suppress(Empty):
                adapter.handle(self._inbox.get(timeout=adapter.pause_s))
                for _ in range(self._inbox.qsize()):
                    adapter.handle(self._inbox.get())
