"""Looks host keys up in known_hosts files, and accepts or refuses them as ssh would.

ssh-keygen does the matching, so hashed names and patterns work. `maxrm up` uses `search` too, and
so this module must not import paramiko.
"""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from maxrm.launch.ssh.settings import SshSettings
from maxrm.model.errors import Refused

Key = tuple[str, str]  # the key's type, and the key in Base64


class KnownHostsEntry(NamedTuple):
    marker: str  # "@revoked", "@cert-authority" or empty
    key: Key
    file: str


class HostKeyMatches(NamedTuple):
    name: str  # under which the trusted keys are listed
    trusted: list[KnownHostsEntry]  # in the order of the files
    revoked: list[KnownHostsEntry]


@dataclass(frozen=True)
class KnownHostKeys:
    settings: SshSettings
    pool_file: str
    name: str  # under which the keys are listed
    trusted: dict[Key, str]  # with the file that lists each
    revoked: frozenset[Key]

    def ranked(self, algorithms: tuple[str, ...]) -> tuple[str, ...]:
        """Put the algorithms of known keys first, or the host might show an unknown key."""
        known = {kind for kind, _ in self.trusted}
        if "ssh-rsa" in known:
            known |= {"rsa-sha2-256", "rsa-sha2-512"}
        return tuple(sorted(algorithms, key=lambda algorithm: algorithm not in known))

    def verify(self, key: Key) -> None:
        """Raises Refused unless the key is known, or ssh is configured to accept new keys."""
        host = self.settings.alias
        if key in self.revoked:
            raise Refused(f"the SSH host key of {host} is revoked; have the host given a new one")
        if key in self.trusted:
            return
        if self.trusted:
            file = next(iter(self.trusted.values()))
            raise Refused(
                f"the SSH host key of {host} has changed; if it was reinstalled, run "
                f"\"ssh-keygen -R '{self.name}' -f {file}\", then 'maxrm up'"
            )
        if self.settings.strictness not in ("false", "accept-new"):
            raise Refused(f"the SSH host key of {host} is not known; 'maxrm up' offers to add it")
        if self.pool_file:
            with open(self.pool_file, "a") as known_hosts:
                known_hosts.write(f"{self.name} {key[0]} {key[1]}\n")


def look_up(settings: SshSettings, pool_file: str) -> KnownHostKeys:
    found = search(_names(settings), (pool_file, *settings.known_hosts_files))
    trusted: dict[Key, str] = {}
    for entry in found.trusted:
        trusted.setdefault(entry.key, entry.file)
    revoked = frozenset(entry.key for entry in found.revoked)
    return KnownHostKeys(settings, pool_file, found.name, trusted, revoked)


def search(
    names: Sequence[str], files: Sequence[str], *, with_authorities: bool = False
) -> HostKeyMatches:
    """Try the names in turn, and stop at the first for which any file has a trusted key."""
    files = [file for file in files if os.path.isfile(file)]
    markers = ("", "@cert-authority") if with_authorities else ("",)
    revoked: list[KnownHostsEntry] = []
    for name in names:
        entries = [entry for file in files for entry in _entries(name, file)]
        revoked += [entry for entry in entries if entry.marker == "@revoked"]
        if trusted := [entry for entry in entries if entry.marker in markers]:
            return HostKeyMatches(name, trusted, revoked)
    return HostKeyMatches(names[0], [], revoked)


def _names(settings: SshSettings) -> list[str]:
    """The name that ssh looks for, then those that it or `up` may have used instead."""
    if settings.key_alias:
        return [settings.key_alias]
    plain = list(dict.fromkeys((settings.hostname, settings.alias.lower())))
    with_port = [f"[{name}]:{settings.port}" for name in plain if settings.port != 22]
    return with_port + plain


def _entries(name: str, file: str) -> list[KnownHostsEntry]:
    listing = subprocess.run(
        ["ssh-keygen", "-F", name, "-f", file],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=30,
    ).stdout.decode(errors="replace")
    entries = []
    for words in map(str.split, listing.splitlines()):
        marker = words.pop(0) if words and words[0].startswith("@") else ""
        if len(words) >= 3 and not words[0].startswith("#"):
            entries.append(KnownHostsEntry(marker, (words[1], words[2]), file))
    return entries
