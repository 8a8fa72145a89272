"""Finds how the caller's own ssh reaches each host: aliases, ports, jump hosts and host keys."""

import os
import shlex
import socket
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from maxrm.model.errors import InvalidInput, MaxrmError, Refused
from maxrm.pool import agent_protocol
from maxrm.pool.ssh import remote
from maxrm.pool.ssh.host_keys import (
    KnownHostLines,
    fingerprint,
    known_as,
    look_up,
    run_known_hosts_command,
)
from maxrm.pool.ssh.scheduler_files import path_option
from maxrm.system.accounts import account_home, account_name
from maxrm.wire.messages.joining import Route
from maxrm.wire.stored import write_atomically

T = TypeVar("T")

ConfirmKeys = Callable[[dict[str, str]], bool]  # is given each unknown host's fingerprint

_MAX_JUMPS = 5
_OPTIONS = (
    "BatchMode yes", "ConnectTimeout 10", "ServerAliveInterval 5", "LogLevel INFO",
    "RequestTTY no", "RemoteCommand none", "ForwardX11 no", "ForwardAgent no", "ControlMaster no",
    "ClearAllForwardings yes", "PermitLocalCommand no", "UpdateHostKeys no", "HashKnownHosts no",
    "CheckHostIP no", "StrictHostKeyChecking yes", "GlobalKnownHostsFile /dev/null",
)  # fmt: skip


@dataclass
class _Hop:
    route: Route
    words: tuple[str, ...]  # the arguments that make ssh go there
    key_files: tuple[str, ...]
    key_command: str  # the KnownHostsCommand, as FreeIPA sets one
    accepts_new_keys: bool  # the caller's ssh would do so without asking
    depth: int
    keys: KnownHostLines | None = None

    @property
    def label(self) -> str:
        return f"{self.route.address} (jump host)" if self.route.is_jump else self.route.name


def is_this_machine(name: str) -> bool:
    own = socket.gethostname().lower()
    if name.lower() in ("localhost", "127.0.0.1", "::1", own, own.partition(".")[0]):
        return True
    # Only an address of this machine can be bound.
    with suppress(OSError, UnicodeError):
        family, *_, address = socket.getaddrinfo(name, 0, flags=socket.AI_NUMERICHOST)[0]
        with socket.socket(family) as probe:
            probe.bind(address)
        return True
    return False


class SshRoutes:
    """Runs commands on the hosts that were added. The caller's own host needs no SSH."""

    def __init__(self, accepted_file: str, pythons: Sequence[str] = ()) -> None:
        """Host keys that the caller confirms are kept in `accepted_file`."""
        self.problems: dict[str, MaxrmError] = {}  # of hosts that cannot be tried
        self._accepted_file = accepted_file
        self._pythons = list(dict.fromkeys([sys.executable, *pythons]))
        self._hops: dict[str, _Hop] = {}
        self._local: set[str] = set()
        self._scratch = tempfile.TemporaryDirectory(prefix="maxrm-")
        self.scratch = self._scratch.name
        home = account_home()
        includes = [f'Include "{path}"' for path in (f"{home}/.ssh/config", "/etc/ssh/ssh_config")]
        known = path_option("UserKnownHostsFile", f"{self.scratch}/known_hosts")
        self._write("config", [*_OPTIONS, known, *includes])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def add(
        self,
        addresses: Mapping[str, str | None],
        confirm: ConfirmKeys | None = None,
        *,
        ports: Mapping[str, int] | None = None,
        trusted_lines: str = "",
    ) -> None:
        """Find the routes to these hosts, and their keys. `confirm` is asked about unknown keys.

        An address or port that is given holds unless the caller's configuration has another.
        `trusted_lines` holds more lines of known_hosts.
        """
        self._write("trusted", [trusted_lines])
        if list(addresses) == ["localhost"]:
            self.add_this_machine("localhost")
            return

        def resolve(host: str) -> None:
            self._hops[host] = self._host_hop(host, addresses[host], (ports or {}).get(host, 22))

        fresh = [host for host in addresses if host not in self._hops]
        for host, error in remote.in_parallel(resolve, fresh, 8)[1].items():
            if is_this_machine(host):
                self._local.add(host)
            else:
                self.problems[host] = error
        for depth in range(_MAX_JUMPS + 1):
            names = [n for n, hop in self._hops.items() if hop.depth == depth and not hop.keys]
            self._find_keys(names, confirm)
            self._write("known_hosts", [self.known_hosts()])

    def add_cluster(
        self,
        name: str,
        login: str,
        confirm: ConfirmKeys | None,
        address: str | None = None,
        port: int = 22,
        *,
        trusted_lines: str = "",
    ) -> None:
        """As `add`, for a login node, which then goes by its cluster's name."""
        try:
            hop = self._hops[name] = self._host_hop(login, address, port)
        except MaxrmError as error:
            self.problems[name] = error
            return
        hop.route = replace(hop.route, name=name, is_cluster=True)
        self.add({}, confirm, trusted_lines=trusted_lines)

    def add_pythons(self, pythons: Sequence[str]) -> None:
        """Add more places in which to look for a host's maxrm."""
        self._pythons = list(dict.fromkeys([*self._pythons, *pythons]))

    def add_this_machine(self, name: str) -> None:
        self._local.add(name)

    def resolved(self) -> tuple[Route, ...]:
        return tuple(self._hops[name].route for name in sorted(self._hops))

    def is_local(self, host: str) -> bool:
        return host in self._local

    def known_hosts(self) -> str:
        lines = (line for hop in self._hops.values() if hop.keys for line in hop.keys.lines)
        return "".join(f"{line}\n" for line in sorted(set(lines)))

    def each(
        self, work: Callable[[str], T], hosts: Iterable[str]
    ) -> tuple[dict[str, T], dict[str, MaxrmError]]:
        # A jump host drops logins once ten are under way.
        jumps = any(hop.depth for hop in self._hops.values())
        return remote.in_parallel(work, hosts, 8 if jumps else 32)

    def ssh(self, host: str, *options: str) -> list[str]:
        """The command that logs in to the host; empty for this one, unless there are options."""
        if host in self._local and not (options and host in self._hops):
            return []
        if host in self.problems:
            raise self.problems[host]
        return ["ssh", "-F", f"{self.scratch}/config", *options, *self._hops[host].words]

    def call(
        self, host: str, request: agent_protocol.AgentRequest, kind: type[T] | Any, python: str = ""
    ) -> T:
        """The agent's answer. Without `python`, the host's maxrm is searched for."""
        python = sys.executable if host in self._local else python
        script = remote.agent_script([python] if python else self._pythons, search=not python)
        try:
            return remote.call_agent(self.ssh(host), script, request, kind)
        except remote.KeyChanged as error:
            raise self._changed(host, str(error)) from None

    def key_file(self, name: str, private_key: str) -> tuple[str, ...]:
        """The options with which ssh offers this key first, on a connection of its own."""
        path = os.path.join(self.scratch, name)
        write_atomically(path, private_key.encode(), sync=False)
        return ("-i", path, "-oIdentitiesOnly=yes", "-oIdentityAgent=none", "-oControlPath=none")

    def _changed(self, host: str, problem: str) -> Refused:
        hop = self._hops[host]
        if not hop.keys:
            return Refused(problem)
        if hop.keys.source == self._command_output(host):
            return Refused(
                "its SSH host key is not the one that your KnownHostsCommand gives, and it may be "
                "an impostor; if you know why, have its new key put in your site's directory"
            )
        forget = shlex.join(["ssh-keygen", "-f", hop.keys.source, "-R", hop.keys.filed_as])
        jump = ", or that of its jump host," if hop.route.via else ""
        return Refused(
            f"its SSH host key{jump} has changed, and it may be an impostor; if you know why, "
            f"run {forget} and try again"
        )

    def _command_output(self, name: str) -> str:
        return f"{self.scratch}/listed-{name}"

    def _write(self, name: str, lines: Iterable[str]) -> None:
        with open(f"{self.scratch}/{name}", "w", errors="surrogateescape") as file:
            file.write("\n".join(lines) + "\n")

    def _host_hop(self, host: str, address: str | None, port: int) -> _Hop:
        hop = self._hop(host, ("--", host), 0)
        given: tuple[str, ...] = ()
        if address and hop.route.address == host.lower() != address:
            given += ("-o", f"HostName={address}")
        if port != 22 and hop.route.port == 22:
            given += ("-p", str(port))
        if given:
            hop = self._hop(host, (*given, "--", host), 0)
        route = hop.route
        direct = route.port == 22 and not route.via and not route.proxy_command
        here = is_this_machine(host) or (direct and is_this_machine(route.address))
        if here and route.user == account_name():
            self._local.add(host)
        return hop

    def _hop(self, name: str, words: tuple[str, ...], level: int) -> _Hop:
        shown = remote.run(["ssh", "-G", *words])
        if shown.returncode or level > _MAX_JUMPS:
            problem = remote.last_line(shown) if shown.returncode else "its jump hosts form a loop"
            raise InvalidInput(f"your SSH configuration is wrong: {problem}")
        pairs = [line.partition(" ")[::2] for line in os.fsdecode(shown.stdout).splitlines()]
        options = {key: value for key, value in pairs if value != "none"}
        jump = self._jump_hop(options["proxyjump"], level) if "proxyjump" in options else None
        identities = (os.path.expanduser(value) for key, value in pairs if key == "identityfile")
        route = Route(
            name=name,
            address=options["hostname"],
            port=int(options["port"]),
            user=options["user"],
            key_alias=options.get("hostkeyalias", ""),
            via=jump.route.name if jump else "",
            proxy_command=options.get("proxycommand", ""),
            identity_files=tuple(filter(os.path.isfile, identities)),
            is_jump=level > 0,
        )
        files = f"{options.get('userknownhostsfile', '')} {options.get('globalknownhostsfile', '')}"
        accepts_new_keys = options.get("stricthostkeychecking") in ("false", "no", "accept-new")
        key_files = tuple(map(os.path.expanduser, files.split()))
        key_command, depth = options.get("knownhostscommand", ""), jump.depth + 1 if jump else 0
        return _Hop(route, words, key_files, key_command, accepts_new_keys, depth)

    def _jump_hop(self, chain: str, level: int) -> _Hop:
        name = "maxrm-jump-" + "".join(char if char.isalnum() else "-" for char in chain.lower())
        if name not in self._hops:
            earlier, _, last = chain.rpartition(",")
            target = last if last.startswith("ssh://") else f"ssh://{last}"
            words = (*(("-J", earlier) if earlier else ()), "--", target)
            self._hops[name] = self._hop(name, words, level + 1)
        return self._hops[name]

    def _find_keys(self, names: list[str], confirm: ConfirmKeys | None) -> None:
        def find(name: str) -> str | None:
            hop = self._hops[name]
            listed = self._command_output(name)
            if hop.key_command:
                lines = run_known_hosts_command(hop.route, hop.key_command)
                write_atomically(listed, lines, sync=False)
            files = (listed, *hop.key_files, self._accepted_file, f"{self.scratch}/trusted")
            hop.keys = look_up(hop.route, files)
            return (
                self._fetch_key(name)
                if not hop.keys and (confirm or hop.accepts_new_keys)
                else None
            )

        found, problems = self.each(find, names)
        self.problems |= {
            name: error for name, error in problems.items() if name not in self._local
        }
        new = {name: line for name, line in found.items() if line}
        unconfirmed = {
            self._hops[name].label: fingerprint(line)
            for name, line in new.items()
            if not self._hops[name].accepts_new_keys and name not in self._local
        }
        if unconfirmed and not (confirm and confirm(unconfirmed)):
            raise Refused(
                f"the SSH host keys of {len(unconfirmed)} hosts are not confirmed, so nothing was "
                "changed; answer on a terminal, or pass --accept-host-keys"
            )
        for name, line in new.items():
            os.makedirs(os.path.dirname(self._accepted_file), 0o700, exist_ok=True)
            with open(self._accepted_file, "a") as accepted:
                accepted.write(f"{line}\n")
            hop = self._hops[name]
            hop.keys = KnownHostLines((line,), self._accepted_file, known_as(hop.route))

    def _fetch_key(self, name: str) -> str:
        """The key that the host shows, as a line of known_hosts. Nobody logs in."""
        hop = self._hops[name]
        if hop.route.via in self.problems:
            raise remote.Unreachable(f"its jump host is {self.problems[hop.route.via]}")
        seen = f"{self.scratch}/seen-{name}"
        options = (
            path_option("UserKnownHostsFile", seen),
            "StrictHostKeyChecking accept-new",
            "PreferredAuthentications none",
            "ControlPath none",
            *(["KnownHostsCommand none"] if hop.key_command else []),  # new in OpenSSH 8.5
        )
        words = [word for option in options for word in ("-o", option)]
        done = remote.run(["ssh", "-F", f"{self.scratch}/config", *words, *hop.words, "true"])
        keys = look_up(hop.route, [seen])
        if keys is None:
            raise remote.ssh_failure(done.stderr)
        return keys.lines[0]
