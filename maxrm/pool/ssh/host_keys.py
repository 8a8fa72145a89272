"""Which SSH keys hosts are known by."""

import base64
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

from maxrm.pool.ssh.remote import run
from maxrm.wire.messages.joining import Route


@dataclass(frozen=True)
class KnownHostLines:
    lines: tuple[str, ...]  # of a known_hosts file, with the host's name in plain
    source: str  # the file that they came from
    filed_as: str  # the name that they have there


def known_as(route: Route, address: str | None = None) -> str:
    """The name under which ssh looks the host up."""
    address = (address or route.address).lower()
    return route.key_alias or (address if route.port == 22 else f"[{address}]:{route.port}")


def look_up(route: Route, files: Sequence[str]) -> KnownHostLines | None:
    """From the first file that knows the host, by its address or else by its name."""
    wanted = known_as(route)
    # ssh too falls back on the key that is known for the usual port.
    others = [] if route.key_alias else [known_as(route, route.name), route.address.lower()]
    names = dict.fromkeys([wanted, *others])
    revoked: list[str] = []
    found = None
    for name in names:
        for path in filter(os.path.isfile, files):
            lines = _lines_for(name, wanted, path)
            revoked += [line for line in lines if line.startswith("@revoked")]
            trusted = tuple(line for line in lines if not line.startswith("@revoked"))
            if trusted and found is None:
                found = KnownHostLines(trusted, path, name)
        if found:
            return KnownHostLines((*found.lines, *revoked), found.source, found.filed_as)
    return None


def _lines_for(name: str, written_as: str, path: str) -> list[str]:
    lines = []
    for line in run(["ssh-keygen", "-F", name, "-f", path]).stdout.decode("latin-1").splitlines():
        words = line.split()
        marker = [words.pop(0)] if line.startswith("@") else []
        if len(words) >= 3 and not line.startswith("#"):
            lines.append(" ".join([*marker, written_as, *words[1:3]]))
    return lines


def fingerprint(line: str) -> str:
    """As ssh shows it."""
    _, kind, key = line.split()[:3]
    digest = base64.b64encode(hashlib.sha256(base64.b64decode(key)).digest()).decode()
    return f"{kind} SHA256:{digest.rstrip('=')}"
