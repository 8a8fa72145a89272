"""An admin's access to one host. It uses their own SSH login, and never a key of the pool."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from maxrm.model.admin import HostProcess
from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.pools.deployment import PoolAddress
from maxrm.pool import agent_protocol
from maxrm.pool.deploy import join
from maxrm.pool.ssh import remote
from maxrm.pool.ssh.routes import SshRoutes
from maxrm.pool.state import memberships, record_files
from maxrm.system.accounts import account_name
from maxrm.system.signals import shell_status

_BEGUN = "maxrm-reboot-begins"


class AdminSession:
    def __init__(self, pool: PoolAddress, host: str, address: str | None) -> None:
        self.host, self.user, self._pool = host, account_name(), pool
        self._routes = SshRoutes(os.path.join(memberships.folder_of(pool.name), "known_hosts"))
        invitation, record = join.invitation_to(pool.name), record_files.find_record(pool.name)
        self._account = invitation.account if invitation else self.user
        if pool.embedded:
            self._routes.add_this_machine(host)
            return
        known = invitation or (record.ssh if record else None)
        route = next((each for each in known.routes if each.name == host), None) if known else None
        self._routes.add_pythons(known.pythons if known else ())
        self._routes.add(
            {host: address or (route.address if route else None)},
            ports={host: route.port} if route else None,
            trusted_lines=known.known_hosts if known else "",
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._routes.__exit__(*details)

    def login(self, command: Sequence[str]) -> int:
        terminal = "force" if os.isatty(0) and os.isatty(1) else "no"
        with self._naming_the_host():
            is_here = self._routes.is_local(self.host)
            options = ("-o", f"RequestTTY={terminal}", "-o", "BatchMode=no", "-o", "LogLevel=ERROR")
            ssh = [] if is_here else self._routes.ssh(self.host, *options)
        if ssh:
            words = [*ssh, shlex.join(command)] if command else ssh
        else:
            words = [*command] or [os.environ.get("SHELL") or "/bin/sh", "-l"]
        status = subprocess.run(words).returncode
        return shell_status(status)

    def processes(self, jobs: dict[str, str]) -> list[HostProcess]:
        """`jobs` gives the user of each job that the scheduler has there."""
        request = agent_protocol.ListProcesses(self._pool.pool_id, self._account, jobs)
        with self._naming_the_host():
            return self._routes.call(self.host, request, list[HostProcess])

    def signal(self, processes: Sequence[HostProcess], signal: int) -> None:
        request = agent_protocol.SignalProcesses(
            {p.pid: p.started_at for p in processes}, int(signal)
        )
        with self._naming_the_host():
            self._routes.call(self.host, request, int)

    def reboot(self, command: Sequence[str]) -> None:
        """Run the reboot command. A login that breaks after it has begun counts as success."""
        with self._naming_the_host():
            ssh = self._routes.ssh(self.host)
            script = f"echo {_BEGUN}; exec {shlex.join(command)}"
            words = ["/bin/sh", "-c", script]
            done = remote.run([*ssh, shlex.join(words)] if ssh else words)
            if _BEGUN.encode() not in done.stdout:
                raise remote.ssh_failure(done.stderr)
            if 0 < done.returncode < (255 if ssh else 256):
                done.stdout = done.stdout.partition(_BEGUN.encode())[2]
                raise Refused(
                    f"{shlex.join(command)} failed ({remote.last_line(done)}); it runs as you, so "
                    'you need the right to, or another command in <power reboot="..."/>'
                )

    @contextmanager
    def _naming_the_host(self) -> Iterator[None]:
        try:
            yield
        except MaxrmError as error:
            raise type(error)(f"{self.host}: {error}") from None
