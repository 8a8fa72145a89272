"""Connects a scheduler to its pool's etcd, and keeps the list of live schedulers there."""

import os
from collections.abc import Callable

from maxrm.model.pools.deployment import Deployment
from maxrm.scheduler.store.etcd_journal import EtcdJournal
from maxrm.wire import stored
from maxrm.wire.etcd import (
    Etcd,
    TlsFiles,
    end_of,
    endpoints_of,
    get,
    put,
    write_tls_files,
)


def read_deployment(folder: str) -> Deployment:
    return stored.load(os.path.join(folder, stored.DEPLOYMENT_FILE), Deployment)


def open_journal(folder: str, deployment: Callable[[], Deployment]) -> EtcdJournal:
    """`deployment` returns the current deployment, as etcd's members can change."""
    access, config = deployment().etcd, deployment().config
    assert access is not None
    files = TlsFiles(config.etcd_ca, config.etcd_cert, config.etcd_key)
    tls = (write_tls_files(access, folder) if access.members else files).context()
    return EtcdJournal(Etcd(lambda: endpoints_of(deployment()), tls), deployment().address.pool_id)


def settings_needing_restart(deployment: Deployment) -> object:
    """The settings that a running scheduler cannot apply."""
    config = deployment.config
    return deployment.etcd is None, config.etcd_ca, config.etcd_cert, config.etcd_key


def register_scheduler(journal: EtcdJournal, host: str, lease: int, *, ready: bool) -> None:
    """List this scheduler as alive, under the key `roll/HOST`, for as long as its lease lasts."""
    entry = put(f"{journal.prefix}roll/{host}", b"ready" * ready, lease)
    journal.etcd.transact([], [entry], patience_s=0)


def live_schedulers(journal: EtcdJournal) -> dict[str, bool]:
    """The hosts whose scheduler is alive, and whether it is ready to take over."""
    prefix = f"{journal.prefix}roll/"
    (found,) = journal.etcd.read(get(prefix, end_of(prefix)), patience_s=0)
    return {pair.key.removeprefix(prefix): bool(pair.value) for pair in found}


def named_schedulers(deployment: Deployment) -> list[str]:
    """The schedulers that the pool file names, which leaves out the reserve."""
    assert deployment.etcd is not None
    return [host for host in deployment.config.schedulers if host != deployment.etcd.reserve]
