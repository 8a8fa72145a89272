"""Finds the known_hosts lines for a route, to be copied into the pool's own file."""

import base64
import hashlib
import os
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from maxrm.launch.ssh.host_keys import search
from maxrm.launch.ssh.settings import expand_tokens
from maxrm.model.errors import Refused
from maxrm.pool.ssh import remote
from maxrm.system.accounts import account_home, account_name
from maxrm.wire.messages.joining import Route


@dataclass(frozen=True)
class KnownHostLines:
    lines: tuple[str, ...]  # of a known_hosts file, with the host's name not hashed
    source: str  # the file that they came from
    filed_as: str  # the name that they have there


def known_as(route: Route, address: str | None = None) -> str:
    """The name under which ssh looks the host up."""
    address = (address or route.address).lower()
    return route.key_alias or (address if route.port == 22 else f"[{address}]:{route.port}")


def look_up(route: Route, files: Sequence[str]) -> KnownHostLines | None:
    """The keys in the first file that lists the host by its address, or else by its name."""
    wanted = known_as(route)
    # Like ssh, fall back on the key that is known for port 22.
    others = [] if route.key_alias else [known_as(route, route.name), route.address.lower()]
    try:
        found = search(list(dict.fromkeys([wanted, *others])), files)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Refused(f"ssh-keygen, of the OpenSSH client, does not work: {error}") from None
    if not found.trusted:
        return None
    source = found.trusted[0].file
    entries = [entry for entry in found.trusted if entry.file == source] + found.revoked
    lines = (" ".join([entry.marker, wanted, *entry.key]).lstrip() for entry in entries)
    return KnownHostLines(tuple(lines), source, found.name)


def run_known_hosts_command(route: Route, command: str) -> bytes:
    """The known_hosts lines that ssh's KnownHostsCommand prints for a host, which may be off.

    The command is called as ssh calls it before the host has shown a key.
    """
    tokens = {
        "H": known_as(route), "I": "ORDER", "f": "NONE", "K": "NONE", "t": "NONE",
        "h": route.address, "k": route.key_alias or route.name, "n": route.name,
        "p": str(route.port), "r": route.user,
        "d": account_home(), "i": str(os.getuid()), "u": account_name(),
    }  # fmt: skip
    try:
        words = [expand_tokens(os.path.expandvars(word), tokens) for word in shlex.split(command)]
        done = remote.run(["env", "--", *words], timeout_s=30)
        problem = remote.last_line(done) if done.returncode else ""
    except (ValueError, remote.Unreachable) as error:
        problem = str(error)
    if problem:
        raise Refused(
            f"the KnownHostsCommand of your SSH configuration fails ({problem}); "
            f"mend it, until 'ssh {route.name} true' works"
        )
    return done.stdout


def fingerprint(line: str) -> str:
    """The fingerprint of a known_hosts line, as ssh shows it."""
    _, kind, key = line.split()[:3]
    digest = base64.b64encode(hashlib.sha256(base64.b64decode(key)).digest()).decode()
    return f"{kind} SHA256:{digest.rstrip('=')}"
