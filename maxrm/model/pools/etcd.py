"""What a host knows of the etcd that holds its pool's journal."""

from msgspec import Struct


class Certificate(Struct, frozen=True):
    """In PEM."""

    public: str
    private: str


class EtcdAccess(Struct, frozen=True, kw_only=True):
    """With no `members` the etcd is the site's own, at the pool file's endpoints."""

    members: dict[str, str] = {}  # host name to the name or IP to connect to
    founders: tuple[str, ...] = ()  # the members that it began with
    seed_host: str  # the scheduler whose journal the pool had before, or else its first
    reserve: str | None = None  # a scheduler that is idle while the named ones are all up
    authority: str = ""  # the certificate that signed all the others
    certificate: Certificate | None = None  # this host's
    program: str = "etcd"
