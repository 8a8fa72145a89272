"""Gets a pool's record back from its hosts, for an account whose config folder does not have it.

Every scheduler host keeps a copy, which the account's own SSH login can read.
"""

import os
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.pools.config import PoolConfig
from maxrm.pool import agent_protocol
from maxrm.pool.ssh.routes import ConfirmKeys, SshRoutes
from maxrm.pool.state import memberships, record_files
from maxrm.pool.state.record import Record, new_record, next_generation
from maxrm.pool.state.state_folders import StoredPool, stored_pools
from maxrm.system.accounts import account_name

Found = Mapping[str, Sequence[StoredPool]]  # by host; a host that did not answer is left out


def is_same_pool(kept: StoredPool, name: str, port: int | None) -> bool:
    """The name is not enough: one account can use it twice, with two config folders and ports."""
    if kept.address.name != name:
        return False
    same_port = not kept.address.embedded and kept.address.port == port
    return same_port or kept.config_folder == memberships.folder_of(name)


def best_copy(found: Found, pool_id: str) -> tuple[str, StoredPool] | None:
    """The host with the newest record of a pool, or failing that with the newest deployment."""
    copies = [(h, k) for h, pools in found.items() for k in pools if k.address.pool_id == pool_id]
    return max(copies, key=lambda copy: (copy[1].has_record, copy[1].generation), default=None)


def recover(routes: SshRoutes, found: Found, config: PoolConfig) -> Record | None:
    """Find the pool of this file among what the hosts keep, and put it in the config folder."""
    matching = [
        k for pools in found.values() for k in pools if is_same_pool(k, config.name, config.port)
    ]
    if not matching:
        return None
    pool_id = max(matching, key=lambda kept: kept.deployed).address.pool_id
    copy = best_copy(found, pool_id)
    assert copy is not None
    host, kept = copy
    if kept.has_record:
        return fetch(routes, host, kept)
    if away := [name for name in kept.address.schedulers if name not in found]:
        raise Refused(
            f"pool {config.name} runs on {host}, but its keys are not in "
            f"{memberships.folder_of(config.name)}, and {', '.join(away)}, which may have them, "
            "cannot be used; switch it on and name it in the pool file, and try again"
        )
    return _save(_with_new_keys(kept, config), is_up=True)


def fetch(routes: SshRoutes, host: str, kept: StoredPool) -> Record:
    record: Record = routes.call(
        host, agent_protocol.FetchRecord(kept.address.pool_id, kept.root), Record
    )
    if record.ssh:
        routes.add_pythons(record.ssh.pythons)
        path = os.path.join(memberships.ensure_folder_of(record.config.name), "known_hosts")
        with open(path, "a") as accepted:
            accepted.write(record.ssh.known_hosts)
    return _save(record, is_up=kept.deployed)


def recover_by_file(config: PoolConfig, confirm: ConfirmKeys | None) -> Record | None:
    """As `recover`, after asking the file's hosts. The schedulers alone are usually enough."""
    addresses = {host.name: host.ip for host in config.hosts}
    with SshRoutes(memberships.accepted_keys_file()) as routes:
        found: dict[str, Sequence[StoredPool]] = {}
        for hosts in (config.schedulers, [h for h in addresses if h not in config.schedulers]):
            routes.add({host: addresses[host] for host in hosts}, confirm)
            answers, problems = _ask(routes, hosts, config.state_dir)
            found |= answers
            kept = (kept for pools in found.values() for kept in pools if kept.has_record)
            if any(is_same_pool(each, config.name, config.port) for each in kept):
                break
            if not found and problems:
                host, error = next(iter(problems.items()))
                raise Refused(f"pool {config.name} cannot be looked for on {host}: {error}")
        return recover(routes, found, config)


def recover_from_here(name: str | None, confirm: ConfirmKeys | None) -> Record | None:
    """Recover, without a pool file, a pool that runs on this host and had this config folder."""
    for local in forgotten_here(name):
        address = local.address
        with SshRoutes(memberships.accepted_keys_file()) as routes:
            routes.add(address.schedulers, confirm)
            copy = best_copy(_ask(routes, list(address.schedulers), local.root)[0], address.pool_id)
            port = address.port if name else None
            if copy and copy[1].has_record and is_same_pool(copy[1], address.name, port):
                return fetch(routes, *copy)
    return None


def forgotten_here(name: str | None = None) -> list[StoredPool]:
    """The account's pools of several hosts that are up here, but not in the config folder."""
    return [
        kept
        for kept in stored_pools(None)
        if kept.deployed
        and not kept.address.embedded
        and name in (None, kept.address.name)
        and memberships.find_entry(kept.address.name) is None
    ]


def _ask(
    routes: SshRoutes, hosts: Sequence[str], root: str | None
) -> tuple[dict[str, Sequence[StoredPool]], dict[str, MaxrmError]]:
    def ask(host: str) -> Sequence[StoredPool]:
        probed: agent_protocol.Probed = routes.call(
            host, agent_protocol.Probe("any", root), agent_protocol.Probed
        )
        return probed.pools

    return routes.each(ask, hosts)


def _with_new_keys(kept: StoredPool, config: PoolConfig) -> Record:
    """A new record, if no copy is left. It keeps the pool's id, by which the services are found."""
    record = new_record(config, account_name())
    record = replace(
        record,
        address=replace(record.address, pool_id=kept.address.pool_id),
        generation=kept.generation,
        origin=kept.origin,
        needs_journal=False,
    )
    return next_generation(record, config, {}, kept.address.schedulers)


def _save(record: Record, *, is_up: bool) -> Record:
    entry = record_files.save_record(record)
    memberships.save_entry(record.config.name, replace(entry, down=not is_up))
    if memberships.default_name() is None:
        memberships.make_default(record.config.name)
    return record
