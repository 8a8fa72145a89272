"""How the pool gets access to a cluster: the line in authorized_keys, and the records' folder."""

import re

from maxrm.launch.clusters.batch_system import BatchSystem
from maxrm.launch.clusters.slurm import Slurm
from maxrm.model.errors import InvalidInput

BATCH_SYSTEMS: dict[str, BatchSystem] = {"slurm": Slurm()}
GREETING = "maxrm-cluster-1"


def root_of(pool_id: str, cluster: str) -> str:
    """The folder of a user's records, within their home on the cluster."""
    return f".local/state/maxrm/clusters/{pool_id}-{cluster}"


def mark_of(pool_id: str, cluster: str) -> str:
    """The comment that identifies the pool's line in authorized_keys."""
    return f"maxrm-{pool_id}-{cluster}-cluster"


def forced_line(key: str, pool_id: str, cluster: str, user: str) -> str:
    """The line that lets `key` in for `user` of the pool, with no terminal and no forwarding.

    It runs a login shell, which finds the batch system's commands. The launcher sends nothing
    before the greeting, so login scripts cannot consume its input. The command means the same in
    sh, csh and fish.
    """
    if not re.fullmatch(r"[\w.@-]+", user + cluster + pool_id):
        raise InvalidInput(f"{user!r} at {cluster!r} cannot be written to authorized_keys")
    program = "import json,sys;exec(json.loads(sys.stdin.buffer.readline().decode()))"
    script = f'echo; echo {GREETING} {user}; exec python3 -I -c \\"{program}\\"'
    return f"restrict,command=\"exec /bin/bash -lc '{script}'\" {key} {mark_of(pool_id, cluster)}"
