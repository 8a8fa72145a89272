"""The resource limits that a job inherits from its submitter, as it does with sbatch."""

from collections.abc import Iterable

from maxrm.model.platforms import is_linux

# Each is named as its RLIMIT_ constant is, in lower case.
ULIMIT_NAMES = ("as", "core", "cpu", "data", "fsize", "memlock", "nofile", "nproc", "rss", "stack")
ULIMITS: dict[str, int] = {}  # each name's constant; the limits of other systems do not travel
if is_linux():
    import resource

    ULIMITS = {name: getattr(resource, f"RLIMIT_{name.upper()}") for name in ULIMIT_NAMES}


def soft_limits(names: Iterable[str] = ULIMIT_NAMES) -> dict[str, int]:
    """The soft limits of this process, with -1 for no limit. They are empty except on Linux."""
    limits = {name: resource.getrlimit(ULIMITS[name])[0] for name in names if name in ULIMITS}
    return {name: -1 if n == resource.RLIM_INFINITY else n for name, n in limits.items()}
