"""Lets a pool use the caller's account on a cluster, and takes that back."""

import os
import shlex
from collections.abc import Iterable, Sequence
from typing import Literal

from maxrm.launch.clusters.access import BATCH_SYSTEMS, forced_line, mark_of, root_of
from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.pools.config import ClusterConfig
from maxrm.pool.deploy.jump_hosts import line_script
from maxrm.pool.deploy.reports import ReportBuilder
from maxrm.pool.ssh import authorized_keys, remote
from maxrm.pool.ssh.routes import ConfirmKeys, SshRoutes
from maxrm.pool.state import memberships
from maxrm.wire import stored
from maxrm.wire.messages.joining import ClusterRoute

_GRANTS_FILE = "clusters"
_BUSY = "maxrm-busy"


def add_logins(
    reach: SshRoutes,
    clusters: Iterable[ClusterConfig],
    confirm: ConfirmKeys | None,
    vouched: str = "",
) -> None:
    """Find the way to clusters as the author of the pool file means it."""
    for cluster in clusters:
        reach.add_cluster(cluster.name, cluster.login, confirm, vouched=vouched)


def add_member_routes(
    reach: SshRoutes, ways: Iterable[ClusterRoute], confirm: ConfirmKeys | None, vouched: str
) -> None:
    """The same for another user, to whom a name before the login's @ does not apply."""
    for way in ways:
        login = way.config.login.rpartition("@")[2]
        reach.add_cluster(way.config.name, login, confirm, way.address, way.port, vouched=vouched)


def grant(
    reach: SshRoutes, pool_id: str, name: str, key: str, user: str, notes: ReportBuilder
) -> None:
    """`user` is the caller's name in the pool. Raises a MaxrmError, with nothing granted."""
    root = f'"$HOME/{root_of(pool_id, name)}"'
    script = (
        "/bin/bash -lc 'python3 -c \"import sys; sys.exit(sys.version_info < (3, 6))\"' </dev/null "
        "|| { echo it needs bash, and python3 of version 3.6 or later >&2; exit 1; }; "
        f"umask 077; mkdir -p {root} && : >>{root}/allowed || exit; "
    )
    line = f"{forced_line(key, pool_id, name, user)}\n"
    if _run(reach, name, script + line_script(mark_of(pool_id, name)), line):
        notes.changes.append((name, f"a restricted key in {authorized_keys.NAME}"))
        notes.changes.append((name, f"the folder ~/{root_of(pool_id, name)}"))


def withdraw(
    reach: SshRoutes,
    pool_id: str,
    cluster: ClusterConfig,
    notes: ReportBuilder,
    jobs: Literal["end", "stay", "forbid"],
) -> bool:
    """Whether the pool is now locked out. Its `jobs` there end, or stay, or forbid this."""
    name, folder = cluster.name, root_of(pool_id, cluster.name)
    root, mark = f'"$HOME/{folder}"', mark_of(pool_id, name)
    ending = BATCH_SYSTEMS[cluster.kind].cancel_all_command(folder)
    script = {
        "forbid": f"ls {root} 2>/dev/null | grep -q '^[0-9]' && echo {_BUSY} >&2 && exit 1; ",
        "end": f"rm -f {root}/allowed; /bin/bash -lc {shlex.quote(ending)}; rm -rf {root}; ",
        "stay": "",
    }[jobs]
    script += f"rm -f {root}/allowed {root}/epoch; rmdir {root} 2>/dev/null; "
    try:
        if _run(reach, name, script + line_script(mark), ""):
            notes.changes.append((name, f"the pool's key in {authorized_keys.NAME}"))
    except MaxrmError as error:
        if _BUSY in str(error):
            raise Refused(f"you have jobs on {name}; wait for them, or cancel them") from None
        advice = f"remove the line that ends in {mark} from {authorized_keys.NAME} there"
        notes.warnings.append((name, f"{error}; {advice}"))
        return False
    return True


def _run(reach: SshRoutes, name: str, script: str, given: str) -> bool:
    done = remote.run_script(reach.ssh(name), script, given.encode())
    if done.returncode:
        raise Refused(remote.last_line(done))
    return b"maxrm-changed" in done.stdout


def granted(pool: str) -> tuple[ClusterRoute, ...]:
    """The clusters on which the caller has let in a pool that they joined."""
    path = os.path.join(memberships.folder_of(pool), _GRANTS_FILE)
    return stored.load(path, tuple[ClusterRoute, ...]) if os.path.exists(path) else ()


def save_granted(pool: str, ways: Sequence[ClusterRoute]) -> None:
    stored.save(os.path.join(memberships.ensure_folder_of(pool), _GRANTS_FILE), tuple(ways))
