"""Reads a pool file, and checks it as the scheduler will."""

import socket

from msgspec.structs import replace

from maxrm.formats.pool_file import read_pool_file
from maxrm.model.errors import InvalidInput
from maxrm.model.pools.config import PoolConfig

DEFAULT_POOL_FILE = "resources.xml"


def check_pool_file(path: str) -> PoolConfig:
    """Return the file's configuration. Raises InvalidInput, with the line and a suggestion.

    Among several hosts, `localhost` becomes this machine's name, which the others can use.
    """
    config = read_pool_file(path, _check_policies)
    names = [host.name.lower() for host in config.hosts]
    if "localhost" not in names:
        return config
    written = config.hosts[names.index("localhost")].name
    own = socket.gethostname() if len(names) > 1 else "localhost"
    if len(names) > 1 and own.lower() in names:
        raise InvalidInput(f"{path} names this machine twice; remove the host localhost")

    def renamed(hosts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(own if host == written else host for host in hosts)

    return replace(
        config,
        hosts=tuple(replace(h, name=own) if h.name == written else h for h in config.hosts),
        schedulers=renamed(config.schedulers),
        queues=tuple(replace(queue, hosts=renamed(queue.hosts)) for queue in config.queues),
    )


def _check_policies(config: PoolConfig) -> None:
    from maxrm.scheduler.policies import load_policies

    load_policies(config)
