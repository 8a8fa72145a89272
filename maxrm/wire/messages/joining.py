"""The messages with which a user joins a pool. `wire/join_socket.py` carries them."""

from typing import Literal

from msgspec import Struct

from maxrm.model.pools.config import ClusterConfig
from maxrm.model.pools.deployment import PoolAddress

INVITATION_FILE = "invitation"  # in a scheduler host's state folder
JOIN_VERSION = 1


class Route(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How SSH reaches a host or a jump host, with the admin's aliases resolved."""

    name: str
    address: str
    port: int = 22
    user: str
    key_alias: str = ""
    via: str = ""  # the name of a jump host's route
    proxy_command: str = ""
    identity_files: tuple[str, ...] = ()
    is_jump: bool = False
    is_cluster: bool = False  # `name` is the cluster's, and the rest leads to its login node


class ClusterRoute(Struct, frozen=True):
    config: ClusterConfig
    address: str
    port: int


class Invitation(Struct, frozen=True, kw_only=True):
    """What anyone who can log in to a scheduler host may know of its pool."""

    address: PoolAddress
    account: str
    job_key: str  # public
    pythons: tuple[str, ...]
    state_dir: str | None
    routes: tuple[Route, ...]
    known_hosts: str
    clusters: tuple[ClusterRoute, ...] = ()
    cluster_key: str = ""  # public


class JoinRequest(Struct, frozen=True, array_like=True):
    version: int
    action: Literal["ask", "join", "leave"]
    key: str = ""  # the user's public CURVE key, to join


class JoinReply(Struct, frozen=True, kw_only=True):
    problem: str = ""
    invitation: Invitation | None = None
