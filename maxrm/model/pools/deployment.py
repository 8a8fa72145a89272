"""How the parts of one running pool find and trust each other."""

from msgspec import Struct

from maxrm.model.pools.config import PoolConfig
from maxrm.model.pools.etcd import EtcdAccess

# Offsets from the pool's port. Monitor masters take MONITOR_PORT plus their class's index.
SCHEDULER_PORT, LAUNCHER_PORT, ETCD_CLIENT_PORT, ETCD_PEER_PORT, MONITOR_PORT = 0, 1, 2, 3, 4
IMAGE_PORTS = range(100, 132)  # any host listens at one of these while it waits for an image


class KeyPair(Struct, frozen=True):
    """A CURVE key pair, in Z85."""

    public: str
    secret: str


class PoolAddress(Struct, frozen=True, kw_only=True):
    """Where a pool's services listen."""

    pool_id: str  # random, and the same for the pool's whole life
    name: str
    embedded: bool  # of this machine alone: abstract sockets, no port, no SSH
    schedulers: dict[str, str]  # host name to the name or IP to connect to
    port: int
    server_key: str  # public; schedulers, launchers and monitor masters share it

    def endpoint(self, host: str | None, offset: int) -> str:
        """The ZeroMQ endpoint of a service on a scheduler host, or to bind if `host` is None."""
        if self.embedded:
            return f"ipc://@maxrm-{self.pool_id}-{offset}"
        address = "*" if host is None else self.schedulers[host]
        return f"tcp://{f'[{address}]' if ':' in address else address}:{self.port + offset}"


class Membership(Struct, frozen=True, kw_only=True):
    """The address and key with which a user reaches a pool. It is kept in their config folder."""

    address: PoolAddress
    key: KeyPair


class SchedulerSecrets(Struct, frozen=True, kw_only=True):
    """What only scheduler hosts hold."""

    server: KeyPair  # also the client key of one service that calls another
    slave_keys: dict[str, str]  # public key to host name
    admin_key: str  # the public client key of the pool's account
    job_key_file: str = ""  # the SSH key for users' forced-command lines
    service_key_file: str = ""  # the SSH key that starts services
    known_hosts_file: str = ""
    ssh_config_file: str = ""  # for `ssh -F`: every host's address, port and jump host
    cluster_key_file: str = ""  # not the job key, whose line would win where a cluster shares homes


class JournalOrigin(Struct, frozen=True, kw_only=True):
    """The job number and epoch at which a pool's present journal began.

    A journal that replaces a lost one begins above all the numbers that the lost one could have
    used.
    """

    first_number: int = 1  # of its jobs
    epoch: int = 0  # all its masters have a higher one
    begun_at: float = 0.0  # zero if that is not known

    @property
    def follows_a_loss(self) -> bool:
        return self.first_number > 1


class Deployment(Struct, frozen=True, kw_only=True):
    """What `up` leaves in each host's state folder, for the services there to read."""

    address: PoolAddress
    config: PoolConfig  # off scheduler hosts, `hosts` may hold this host alone
    host: str
    account: str  # who ran `up`
    key: KeyPair  # of this host's monitor slave
    os_class: str  # this host's
    os_classes: tuple[str, ...]  # all of the pool's; only ever appended to
    secrets: SchedulerSecrets | None = None
    etcd: EtcdAccess | None = None
    generation: int = 0  # raised by every `up`; a host never goes back to a lower one
    origin: JournalOrigin | None = None  # without one, a scheduler may always begin a journal
