"""Opens the transports to other hosts and to clusters.

The launcher imports this module only when it first needs it, because paramiko is slow to load.
"""

import logging
import os
import resource
import shlex
import threading
from collections import deque
from contextlib import suppress
from functools import partial

from maxrm.launch.clusters.transport import ClusterTransport
from maxrm.launch.ssh.login import LoginLimits, SshLogin
from maxrm.launch.ssh.transport import SshTransport
from maxrm.launch.transport import LinkTransport, TransportListener, runner_command
from maxrm.model.errors import NotFound
from maxrm.model.pools.deployment import Deployment
from maxrm.wire.transport.loop import Callback, Loop


class RemoteConnector:
    """Each transport that it opens has its own threads, which report to the launcher's loop."""

    def __init__(self, loop: Loop) -> None:
        logging.getLogger("paramiko").setLevel(logging.CRITICAL)  # it logs failures as tracebacks
        threading.stack_size(512 * 1024)
        with suppress(ValueError, OSError):
            _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._limits = LoginLimits()
        self._calls: deque[Callback] = deque()
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._woken, False)
        os.set_blocking(self._wake, False)
        loop.add_reader(self._woken, self._run_calls)

    def open_transport(
        self, deployment: Deployment, user: str, host: str, listener: TransportListener
    ) -> LinkTransport:
        for cluster in deployment.config.clusters:
            if cluster.name == host:
                return ClusterTransport(
                    deployment, cluster, user, self._limits, listener, self._call_in_loop
                )
        config = next((each for each in deployment.config.hosts if each.name == host), None)
        if not config or not deployment.secrets:
            raise NotFound(f"{host} is not a host of pool {deployment.address.name}")
        login = SshLogin(user, host, deployment.secrets, self._limits)
        start = partial(login.open, config.ip, shlex.join(runner_command(deployment)))
        return SshTransport(host, login, start, listener, self._call_in_loop)

    def _call_in_loop(self, call: Callback) -> None:
        """Have the launcher's loop make a call. Any thread may use this."""
        self._calls.append(call)
        with suppress(BlockingIOError):
            os.write(self._wake, b".")

    def _run_calls(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._woken, 65536)
        for _ in range(len(self._calls)):
            self._calls.popleft()()
