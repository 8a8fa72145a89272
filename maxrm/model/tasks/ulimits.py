"""The resource limits that travel with a job, as they do with sbatch."""

import resource
from collections.abc import Iterable

# Each is named as its RLIMIT_ constant is, in lower case.
ULIMITS: dict[str, int] = {
    name: getattr(resource, f"RLIMIT_{name.upper()}")
    for name in ("as", "core", "cpu", "data", "fsize", "memlock", "nofile", "nproc", "rss", "stack")
}


def soft_limits(names: Iterable[str] = ULIMITS) -> dict[str, int]:
    """Those of this process, with -1 for no limit."""
    limits = {name: resource.getrlimit(ULIMITS[name])[0] for name in names}
    return {name: -1 if n == resource.RLIM_INFINITY else n for name, n in limits.items()}
