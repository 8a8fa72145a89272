"""A pool file, checked as the scheduler will check it."""

from maxrm.formats.pool_file import read_pool_file
from maxrm.model.pool import PoolConfig


def check_pool_file(path: str) -> PoolConfig:
    """What the file says. Raises InvalidInput, with the line and a suggestion."""
    return read_pool_file(path, _check_policies)


def _check_policies(config: PoolConfig) -> None:
    from maxrm.scheduler.policies import load_policies

    load_policies(config)
