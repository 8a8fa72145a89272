"""The keys and the SSH configuration with which a scheduler host reaches the others."""

import os
import shlex

from msgspec.structs import replace

from maxrm.model.pools.deployment import SchedulerSecrets
from maxrm.pool.state.record import SshAccess, SshKey
from maxrm.wire.stored import write_atomically

FOLDER = "ssh"


def new_ssh_key() -> SshKey:
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)
    private = key.private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()
    )
    return SshKey(public.decode(), private.decode())


def named_in(secrets: SchedulerSecrets, state_folder: str) -> SchedulerSecrets:
    folder = os.path.join(state_folder, FOLDER)
    return replace(
        secrets,
        job_key_file=f"{folder}/job_key",
        service_key_file=f"{folder}/service_key",
        cluster_key_file=f"{folder}/cluster_key",
        known_hosts_file=f"{folder}/known_hosts",
        ssh_config_file=f"{folder}/config",
    )


def write(access: SshAccess, state_folder: str) -> None:
    folder = os.path.join(state_folder, FOLDER)
    os.makedirs(folder, 0o700, exist_ok=True)
    for name, text in {
        "job_key": access.job_key.private,
        "service_key": access.service_key.private,
        "jump_key": access.jump_key.private,
        "cluster_key": access.cluster_key.private if access.cluster_key else "",
        "known_hosts": access.known_hosts,
        "config": _config(access, folder),
    }.items():
        write_atomically(f"{folder}/{name}", os.fsencode(text))


def path_option(name: str, path: str) -> str:
    """A line of ssh_config whose value is a path in which ssh would expand tokens."""
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'{name} "{escaped}"'


def _config(access: SshAccess, folder: str) -> str:
    """The admin's configuration as `up` resolved it, since this host may not share their home."""
    lines = [
        "BatchMode yes",
        "ConnectTimeout 10",
        "ServerAliveInterval 5",
        "StrictHostKeyChecking yes",
        "HashKnownHosts no",
        "UpdateHostKeys no",
        path_option("UserKnownHostsFile", f"{folder}/known_hosts"),
    ]
    for route in access.routes:
        options = [f"HostName {route.address.replace('%', '%%')}", f"Port {route.port}"]
        options.append(f"User {route.user}")
        if route.key_alias:
            options.append(f"HostKeyAlias {route.key_alias}")
        if route.via:
            relay = ["ssh", "-F", f"{folder}/config", "-W", f"[{route.address}]:{route.port}"]
            options.append(f"ProxyCommand {shlex.join([*relay, route.via]).replace('%', '%%')}")
        elif route.proxy_command:
            options.append(f"ProxyCommand {route.proxy_command}")
        keys = [f"{folder}/jump_key"] if route.is_jump else []
        options += [path_option("IdentityFile", path) for path in (*keys, *route.identity_files)]
        lines += [f"Host {route.name}", *(f"  {option}" for option in options)]
    return "\n".join(lines) + "\n"
