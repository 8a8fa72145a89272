"""Gives a pool access to the caller's account on a cluster, and withdraws that access."""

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
    routes: SshRoutes,
    clusters: Iterable[ClusterConfig],
    confirm: ConfirmKeys | None,
    trusted_lines: str = "",
) -> None:
    """Add routes to the clusters' login nodes, for the author of the pool file."""
    for cluster in clusters:
        routes.add_cluster(cluster.name, cluster.login, confirm, trusted_lines=trusted_lines)


def add_member_routes(
    routes: SshRoutes,
    clusters: Iterable[ClusterRoute],
    confirm: ConfirmKeys | None,
    trusted_lines: str,
) -> None:
    """Add the same routes for a member, who does not log in under the name before the @."""
    for cluster in clusters:
        login = cluster.config.login.rpartition("@")[2]
        routes.add_cluster(
            cluster.config.name,
            login,
            confirm,
            cluster.address,
            cluster.port,
            trusted_lines=trusted_lines,
        )


def grant(
    routes: SshRoutes, pool_id: str, name: str, key: str, user: str, notes: ReportBuilder
) -> None:
    """Add the pool's key on the cluster, or raise. `user` is the caller's name in the pool."""
    root = f'"$HOME/{root_of(pool_id, name)}"'
    script = (
        "/bin/bash -lc 'python3 -c \"import sys; sys.exit(sys.version_info < (3, 6))\"' </dev/null "
        "|| { echo it needs bash, and python3 of version 3.6 or later >&2; exit 1; }; "
        f"umask 077; mkdir -p {root} && : >>{root}/allowed || exit; "
    )
    line = f"{forced_line(key, pool_id, name, user)}\n"
    if _run(routes, name, script + line_script(mark_of(pool_id, name)), line):
        notes.changes.append((name, f"a restricted key in {authorized_keys.NAME}"))
        notes.changes.append((name, f"the folder ~/{root_of(pool_id, name)}"))


def withdraw(
    routes: SshRoutes,
    pool_id: str,
    cluster: ClusterConfig,
    notes: ReportBuilder,
    jobs: Literal["end", "stay", "forbid"],
) -> bool:
    """Remove the pool's key from the cluster, and return whether that worked.

    `jobs` says what follows if the pool has jobs there: "end" cancels them, "stay" lets them run,
    and "forbid" raises Refused.
    """
    name, folder = cluster.name, root_of(pool_id, cluster.name)
    root, mark = f'"$HOME/{folder}"', mark_of(pool_id, name)
    ending = BATCH_SYSTEMS[cluster.kind].cancel_all_command(folder)
    # Cancelled jobs still write into their records, so the folder is moved away first. A write
    # that was under way can spoil one removal.
    gone = f"{root}.gone"
    removal = f"mv {root} {gone}; rm -rf {gone} || rm -rf {gone}"
    script = {
        "forbid": f"ls {root} 2>/dev/null | grep -q '^[0-9]' && echo {_BUSY} >&2 && exit 1; ",
        "end": f"rm -f {root}/allowed; /bin/bash -lc {shlex.quote(ending)}; {removal}; ",
        "stay": "",
    }[jobs]
    script += f"rm -f {root}/allowed {root}/epoch; rmdir {root} 2>/dev/null; "
    try:
        if _run(routes, name, script + line_script(mark), ""):
            notes.changes.append((name, f"the pool's key in {authorized_keys.NAME}"))
    except MaxrmError as error:
        if _BUSY in str(error):
            raise Refused(f"you have jobs on {name}; wait for them, or cancel them") from None
        advice = f"remove the line that ends in {mark} from {authorized_keys.NAME} there"
        notes.warnings.append((name, f"{error}; {advice}"))
        return False
    return True


def _run(routes: SshRoutes, name: str, script: str, given: str) -> bool:
    done = remote.run_script(routes.ssh(name), script, given.encode())
    if done.returncode:
        raise Refused(remote.last_line(done))
    return b"maxrm-changed" in done.stdout


def granted(pool: str) -> tuple[ClusterRoute, ...]:
    """The clusters to which the caller has given access, in a pool that they joined."""
    path = os.path.join(memberships.folder_of(pool), _GRANTS_FILE)
    return stored.load(path, tuple[ClusterRoute, ...]) if os.path.exists(path) else ()


def save_granted(pool: str, clusters: Sequence[ClusterRoute]) -> None:
    stored.save(os.path.join(memberships.ensure_folder_of(pool), _GRANTS_FILE), tuple(clusters))
