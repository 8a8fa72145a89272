"""The first step of `maxrm up`: finds out what each host is, and which hosts cannot be used."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence

from maxrm import __version__
from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.pools.config import PoolConfig
from maxrm.pool.agent_protocol import Probe, Probed
from maxrm.pool.deploy.installer import Installer
from maxrm.pool.deploy.reports import ReportBuilder
from maxrm.pool.ssh import remote
from maxrm.pool.ssh.host_keys import known_as
from maxrm.pool.ssh.routes import SshRoutes
from maxrm.pool.state.record import Record


class HostSurvey:
    """What the hosts' agents have answered, and the error of each host that cannot be used."""

    def __init__(self, config: PoolConfig, routes: SshRoutes, notes: ReportBuilder) -> None:
        self.routes = routes
        self.hosts = [host.name for host in config.hosts]
        self.is_alone = self.hosts == ["localhost"]  # such a pool opens no port
        self.probed: dict[str, Probed] = {}
        self.problems: dict[str, MaxrmError] = {}
        self.installed: set[str] = set()
        self._declared_addresses = {host.name: host.ip for host in config.hosts}
        self._notes = notes

    def probe(self, hosts: Iterable[str], config: PoolConfig, record: Record) -> None:
        def probe(host: str) -> Probed:
            port = config.port if host in config.schedulers and not self.is_alone else 0
            request = Probe(record.address.pool_id, config.state_dir, port, record.origin)
            return self.routes.call(host, request, Probed)

        probed, problems = self.routes.each(probe, hosts)
        self.probed |= probed
        self.problems = {h: e for h, e in (self.problems | problems).items() if h not in probed}

    def install(self, config: PoolConfig, record: Record, progress: Callable[[str], None]) -> None:
        """Install this maxrm on the hosts that lack it, and probe them again."""
        installer = Installer(self.routes)

        def install(host: str) -> str:
            progress(f"{host}: installing maxrm")
            return installer.install(host)

        # One host goes first, since that serves all the hosts that share its home.
        tried: set[str] = set()
        for limit in (1, None):
            if hosts := [host for host in self._lacking_maxrm() if host not in tried][:limit]:
                folders, problems = self.routes.each(install, hosts)
                tried.update(hosts)
                self.installed.update(folders)
                self._notes.changes += [(host, f"maxrm in {at}") for host, at in folders.items()]
                self.problems |= problems
                self.probe([h for h in self._lacking_maxrm() if h not in problems], config, record)

    def _lacking_maxrm(self) -> list[str]:
        return [
            host
            for host in self.hosts
            if isinstance(self.problems.get(host), remote.NotInstalled)
            or (host in self.probed and self.probed[host].version != __version__)
        ]

    def exclude_unfit_hosts(self, config: PoolConfig, live: Record | None) -> None:
        """Exclude each host that is named twice, has another account, or has the port in use."""
        order = dict.fromkeys([*config.schedulers, *self.hosts])
        reached = [host for host in order if host in self.probed]
        names: dict[str, str] = {}
        account = self.probed[reached[0]].user if reached else ""
        for host in reached:
            probed = self.probed[host]
            port_is_ours = probed.running and live and live.address.port == config.port
            problem = None
            if names.setdefault(probed.machine, host) != host:
                problem = f"it is the same machine as {names[probed.machine]}; name it once"
            elif probed.user != account:
                problem = f"you are {probed.user} there, and the pool needs {account} everywhere"
            elif probed.port_taken and not port_is_ours:
                problem = (
                    f"port {config.port} is in use there, perhaps by another pool; join "
                    f"that with 'maxrm join {host}', or choose another with <pool port=\"...\">"
                )
            if problem:
                del self.probed[host]
                self.problems[host] = Refused(problem)
            elif probed.version != __version__:
                self._notes.warnings.append(
                    (host, f"has maxrm {probed.version}, not {__version__}; pass --install")
                )

    def require_a_scheduler_host(self, config: PoolConfig) -> None:
        if not any(host in self.probed for host in config.schedulers):
            host = config.schedulers[0]
            why = self.explain(host)
            if isinstance(self.problems[host], remote.Unreachable):
                why += '; switch it on, or name another with <scheduler host="..."/>'
            raise Refused(f"the scheduler's host {host} cannot be used: {why}")

    def machines(self, hosts: Sequence[str]) -> set[str]:
        """The ids of these hosts' machines. Two names of one machine give one id."""
        return {self.probed[host].machine for host in hosts if host in self.probed}

    def homes(self) -> set[str]:
        """The ids of the account's homes on the pool's hosts. A shared home gives one id."""
        return {self.probed[host].home for host in self.hosts if host in self.probed}

    def addresses(self, hosts: Sequence[str]) -> dict[str, str]:
        """The address by which the other hosts reach each of these."""
        resolved = {
            route.name: route.address
            for route in self.routes.resolved()
            if not re.fullmatch(r"localhost|127\..*|::1", route.address)
        }
        return {host: self._declared_addresses[host] or resolved.get(host, host) for host in hosts}

    def explain(self, host: str) -> str:
        """Why the host cannot be used, with a remedy if the error has none."""
        error = self.problems[host]
        if isinstance(error, remote.NotInstalled):
            return (
                f"{error}; 'maxrm up --install' copies it into your home there, or install it "
                f"at {sys.prefix} or on the PATH"
            )
        return str(error)

    def report_problems(self, record: Record, live: Record | None) -> None:
        """Add a warning for each unreachable host, and a failure for any other unusable one."""
        for host in (host for host in self.hosts if host in self.problems):
            if isinstance(error := self.problems[host], remote.Unreachable):
                advice = self._how_it_joins_later(host, record, live)
                self._notes.warnings.append((host, f"{error}; {advice}"))
            else:
                self._notes.failures.append((host, self.explain(host)))

    def _how_it_joins_later(self, host: str, record: Record, live: Record | None) -> str:
        ssh = record.ssh
        routes = [route for route in ssh.routes if route.name == host] if ssh else []
        if not (
            ssh and routes and (ssh.accept_new_keys or f"{known_as(routes[0])} " in ssh.known_hosts)
        ):
            return "run 'maxrm up' when it is back, to confirm its host key"
        has_keys = live and host in live.slave_keys and host not in live.behind
        if has_keys or (len(self.probed) > 1 and len(self.homes()) == 1):
            return "it joins by itself when it is back"
        return "it joins by itself when it is back if it shares your home, or else after 'maxrm up'"
