"""Looks host keys up in known_hosts files, and accepts or refuses them as ssh would.

ssh-keygen does the matching, so hashed names and patterns work. `maxrm up` uses `search` too, and
so this module must not import paramiko.
"""

import base64
import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from maxrm.launch.ssh.settings import SshSettings
from maxrm.model.errors import Refused

Key = tuple[str, str]  # the key's type, and the key in Base64

_CERTIFIED = "-cert-v01@openssh.com"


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
    authorities: frozenset[Key]  # whose certificates for this host are trusted
    revoked: frozenset[Key]

    def ranked(self, algorithms: tuple[str, ...]) -> tuple[str, ...]:
        """Put certificates and known keys first, or the host might show an unknown key."""
        known = {kind for kind, _ in self.trusted}
        if "ssh-rsa" in known:
            known |= {"rsa-sha2-256", "rsa-sha2-512"}
        certified = [algorithm + _CERTIFIED for algorithm in algorithms if self.authorities]
        return (*certified, *sorted(algorithms, key=lambda algorithm: algorithm not in known))

    def verify(self, key: Key, certificate: bytes | None = None) -> None:
        """Raises Refused unless the key is known or certified, or ssh accepts new keys."""
        host = self.settings.alias
        if key in self.revoked:
            raise Refused(f"the SSH host key of {host} is revoked; have the host given a new one")
        if key in self.trusted:
            return
        if certificate and self.authorities:
            if not (fault := self._fault_of(certificate)):
                return
            raise Refused(
                f"the SSH host certificate of {host} {fault}; have the host given a new one"
            )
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

    def _fault_of(self, blob: bytes) -> str:
        """What is wrong with a certificate, or nothing."""
        from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
        from cryptography.hazmat.primitives import serialization as forms

        kind = blob[4 : 4 + int.from_bytes(blob[:4])]
        try:
            certificate = forms.load_ssh_public_identity(kind + b" " + base64.b64encode(blob))
            assert isinstance(certificate, forms.SSHCertificate)
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return "cannot be verified"
        as_text = forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH
        signer = tuple(certificate.signature_key().public_bytes(*as_text).decode().split())
        name = self.settings.key_alias or self.settings.hostname
        patterns = [
            principal.decode(errors="replace") for principal in certificate.valid_principals
        ]
        if signer not in self.authorities - self.revoked:
            return "is signed by an authority that is unknown or revoked"
        if certificate.type != forms.SSHCertificateType.HOST or certificate.critical_options:
            return "is not one for hosts"
        if not certificate.valid_after <= time.time() < certificate.valid_before:
            return "has expired, or is not yet valid"
        if patterns and not any(fnmatchcase(name, pattern) for pattern in patterns):
            return f"is for {', '.join(patterns)}, and not for {name}"
        return ""


def look_up(settings: SshSettings, pool_file: str) -> KnownHostKeys:
    found = search(_names(settings), (pool_file, *settings.known_hosts_files))
    trusted: dict[Key, str] = {}
    for entry in found.trusted:
        if not entry.marker:
            trusted.setdefault(entry.key, entry.file)
    authorities = frozenset(entry.key for entry in found.trusted if entry.marker)
    revoked = frozenset(entry.key for entry in found.revoked)
    return KnownHostKeys(settings, pool_file, found.name, trusted, authorities, revoked)


def search(names: Sequence[str], files: Sequence[str]) -> HostKeyMatches:
    """Try the names in turn, and stop at the first for which any file has a trusted key."""
    files = [file for file in files if os.path.isfile(file)]
    revoked: list[KnownHostsEntry] = []
    for name in names:
        entries = [entry for file in files for entry in _entries(name, file)]
        revoked += [entry for entry in entries if entry.marker == "@revoked"]
        if trusted := [entry for entry in entries if entry.marker in ("", "@cert-authority")]:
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
