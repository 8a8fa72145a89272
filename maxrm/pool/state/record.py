"""The record of a pool: its configuration, identity and keys, as its own account keeps them."""

import os
import time

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.pools.config import PoolConfig
from maxrm.model.pools.deployment import (
    JournalOrigin,
    KeyPair,
    Membership,
    PoolAddress,
)
from maxrm.pool.state.etcd_plan import EtcdPlan
from maxrm.wire.messages.joining import Route

RECORD_FILE = "record"  # in the account's config folder, and in schedulers' state folders


class SshKey(Struct, frozen=True):
    """A key pair in OpenSSH's formats."""

    public: str
    private: str


class SshAccess(Struct, frozen=True, kw_only=True):
    """How scheduler hosts reach the others when the admin has logged out."""

    job_key: SshKey
    service_key: SshKey
    jump_key: SshKey
    routes: tuple[Route, ...] = ()
    known_hosts: str = ""
    pythons: tuple[str, ...] = ()  # the interpreters that hosts have maxrm in
    accept_new_keys: bool = False  # of hosts that `up` could not reach
    cluster_key: SshKey | None = None


class Record(Struct, frozen=True, kw_only=True):
    address: PoolAddress
    config: PoolConfig
    account: str
    generation: int = 0
    server: KeyPair
    admin: KeyPair
    slave_keys: dict[str, KeyPair] = {}
    host_classes: dict[str, str] = {}
    os_classes: tuple[str, ...] = ()
    ssh: SshAccess | None = None
    etcd: EtcdPlan | None = None
    behind: tuple[str, ...] = ()  # hosts that `up` could not give this generation to
    boot: bool = True  # schedulers come back when their host does
    source: str = ""  # the pool file
    origin: JournalOrigin = JournalOrigin()
    needs_journal: bool = False  # no scheduler has been told yet to begin the journal at `origin`
    config_folder: str = ""  # where the account keeps this record

    @property
    def membership(self) -> Membership:
        return Membership(address=self.address, key=self.admin)


def new_record(config: PoolConfig, account: str) -> Record:
    """A pool with a new identity, and no hosts until its `next_generation`."""
    from maxrm.wire.transport.sockets import new_key_pair

    server = new_key_pair()
    address = PoolAddress(
        pool_id=os.urandom(6).hex(),
        name=config.name,
        embedded=True,
        schedulers={},
        port=config.port,
        server_key=server.public,
    )
    return Record(
        address=address,
        config=config,
        account=account,
        server=server,
        admin=new_key_pair(),
        origin=JournalOrigin(begun_at=time.time()),
        needs_journal=True,
    )


def next_generation(
    record: Record, config: PoolConfig, classes: dict[str, str], addresses: dict[str, str] | None
) -> Record:
    """The next generation. Hosts keep their keys, and OS classes their ports.

    `classes` gives each host's OS class, and `addresses` each scheduler's address, or is None for
    a pool that opens no port.
    """
    from maxrm.wire.transport.sockets import new_key_pair

    return replace(
        record,
        address=replace(
            record.address,
            embedded=addresses is None,
            schedulers=addresses or dict.fromkeys(config.schedulers, "localhost"),
            port=config.port,
        ),
        config=config,
        generation=record.generation + 1,
        slave_keys={h.name: record.slave_keys.get(h.name) or new_key_pair() for h in config.hosts},
        host_classes=classes,
        os_classes=tuple(dict.fromkeys([*record.os_classes, *classes.values()])),
    )


def seed_host_of(record: Record) -> str:
    """The scheduler that begins the pool's journal."""
    return record.etcd.shared.seed_host if record.etcd else record.config.schedulers[0]
