"""Finds the known_hosts lines for a route, to be copied into the pool's own file."""

import base64
import hashlib
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from maxrm.launch.ssh.host_keys import search
from maxrm.model.errors import Refused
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
        found = search(list(dict.fromkeys([wanted, *others])), files, with_authorities=True)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Refused(f"ssh-keygen, of the OpenSSH client, does not work: {error}") from None
    if not found.trusted:
        return None
    source = found.trusted[0].file
    entries = [entry for entry in found.trusted if entry.file == source] + found.revoked
    lines = (" ".join([entry.marker, wanted, *entry.key]).lstrip() for entry in entries)
    return KnownHostLines(tuple(lines), source, found.name)


def fingerprint(line: str) -> str:
    """The fingerprint of a known_hosts line, as ssh shows it."""
    _, kind, key = line.split()[:3]
    digest = base64.b64encode(hashlib.sha256(base64.b64decode(key)).digest()).decode()
    return f"{kind} SHA256:{digest.rstrip('=')}"
