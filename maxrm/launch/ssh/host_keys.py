"""Host keys, judged as ssh would. ssh-keygen does the matching, of hashes and patterns too."""

import os
import subprocess
from dataclasses import dataclass

from maxrm.launch.ssh.settings import SshSettings
from maxrm.model.errors import Refused

Key = tuple[str, str]  # type, and Base64


@dataclass(frozen=True)
class KnownHostKeys:
    settings: SshSettings
    pool_file: str
    name: str  # what the keys are listed under
    trusted: dict[Key, str]  # with the file that lists each
    revoked: frozenset[Key]

    def ranked(self, algorithms: tuple[str, ...]) -> tuple[str, ...]:
        """Those with a known key first, or the host might show one that cannot be checked."""
        known = {kind for kind, _ in self.trusted}
        if "ssh-rsa" in known:
            known |= {"rsa-sha2-256", "rsa-sha2-512"}
        return tuple(sorted(algorithms, key=lambda algorithm: algorithm not in known))

    def verify(self, key: Key) -> None:
        """Raises Refused unless the key is known, or is new and ssh is told to accept such."""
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
    files = [file for file in (pool_file, *settings.known_hosts_files) if os.path.isfile(file)]
    names = _names(settings)
    revoked: set[Key] = set()
    for name in names:
        trusted: dict[Key, str] = {}
        for file in files:
            for marker, key in _entries(name, file):
                if marker == "@revoked":
                    revoked.add(key)
                elif not marker:
                    trusted.setdefault(key, file)
        if trusted:
            return KnownHostKeys(settings, pool_file, name, trusted, frozenset(revoked))
    return KnownHostKeys(settings, pool_file, names[0], {}, frozenset(revoked))


def _names(settings: SshSettings) -> list[str]:
    """The name that ssh looks for, then those that it or `up` may have used instead."""
    if settings.key_alias:
        return [settings.key_alias]
    plain = list(dict.fromkeys((settings.hostname, settings.alias.lower())))
    with_port = [f"[{name}]:{settings.port}" for name in plain if settings.port != 22]
    return with_port + plain


def _entries(name: str, file: str) -> list[tuple[str, Key]]:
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
            entries.append((marker, (words[1], words[2])))
    return entries
