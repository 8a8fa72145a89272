"""The settings that OpenSSH would use to reach a host.

They come from `ssh -G`, because paramiko's own parser misses Include and other directives.
"""

import os
import re
import subprocess
from dataclasses import dataclass

from maxrm.model.errors import Unavailable

_RESOLVE_TIMEOUT_S = 30.0


@dataclass(frozen=True)
class SshSettings:
    alias: str
    hostname: str
    port: int
    key_alias: str | None
    known_hosts_files: tuple[str, ...]
    strictness: str  # StrictHostKeyChecking, as `ssh -G` spells it
    proxy_jump: str | None
    proxy_command: str | None
    user: str = ""

    @property
    def gateway(self) -> str | None:
        """The first jump host or the proxy command, if the connection is not direct."""
        return self.proxy_jump.split(",")[0] if self.proxy_jump else self.proxy_command

    def tunnel_command(self, user: str, config_file: str) -> list[str] | None:
        """A command whose stdin and stdout lead to the host's sshd; None if no proxy is used."""
        if self.proxy_command:
            tokens = {"h": self.hostname, "n": self.alias, "p": str(self.port), "r": user}
            return ["/bin/sh", "-c", f"exec {expand_tokens(self.proxy_command, tokens)}"]
        if not self.proxy_jump:
            return None
        *earlier, last = self.proxy_jump.split(",")
        command = [*_ssh(config_file), "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"]
        if earlier:
            command += ["-J", ",".join(earlier)]
        return [*command, "-W", f"[{self.hostname}]:{self.port}", "--", _as_uri(last)]


def expand_tokens(text: str, tokens: dict[str, str]) -> str:
    """Replace the tokens of ssh_config, such as %h. `tokens` has the value for each letter."""
    return re.sub("%(.)", lambda found: (tokens | {"%": "%"}).get(found[1], found[0]), text)


def _as_uri(jump: str) -> str:
    """ssh takes a port in its destination only in this form."""
    return f"ssh://{jump}" if ":" in jump and not jump.startswith("ssh://") else jump


def _ssh(config_file: str) -> list[str]:
    return ["ssh", "-F", config_file] if config_file else ["ssh"]


def resolve(host: str, ip: str | None, config_file: str) -> SshSettings:
    """Asks `ssh -G`. A declared `ip` replaces the name's address. Raises Unavailable."""
    command = [*_ssh(config_file), "-G", *(["-o", f"HostName={ip}"] if ip else []), "--", host]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_RESOLVE_TIMEOUT_S
        )
    except FileNotFoundError:
        raise Unavailable("the scheduler's host has no ssh; install OpenSSH's client") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(f"'ssh -G {host}' hangs; see whether ~/.ssh can be read") from None
    if done.returncode:
        stderr = " ".join(os.fsdecode(done.stderr).split())
        raise Unavailable(
            f"ssh refuses its settings for {host} ({stderr}); fix ~/.ssh/config and run 'maxrm up'"
        )
    return parse(host, os.fsdecode(done.stdout))


def parse(host: str, text: str) -> SshSettings:
    pairs = (line.partition(" ") for line in text.splitlines())
    values = {key: value for key, _, value in pairs if value != "none"}
    files = f"{values.get('userknownhostsfile', '')} {values.get('globalknownhostsfile', '')}"
    return SshSettings(
        alias=host,
        hostname=values["hostname"],
        port=int(values["port"]),
        key_alias=values.get("hostkeyalias"),
        # The paths are printed unquoted, so one ends only where the next begins.
        known_hosts_files=tuple(map(os.path.expanduser, re.split(r" +(?=[/~])", files.strip()))),
        strictness=values.get("stricthostkeychecking", "ask"),
        proxy_jump=values.get("proxyjump"),
        proxy_command=values.get("proxycommand"),
        user=values.get("user", ""),
    )
