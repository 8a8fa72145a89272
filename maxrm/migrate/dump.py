"""Saving a job as an image."""

import os

from maxrm.migrate import criu, files, namespaces, processes, reasons
from maxrm.migrate.errors import CheckpointError, explained
from maxrm.migrate.groups import forget_groups
from maxrm.migrate.manifest import Frozen
from maxrm.migrate.store import DEFAULT_CAP_MIB, MIB, ImageStore
from maxrm.migrate.wiring import Wiring

_OPTIONS = ("--ghost-limit=1G", "--timeout=30")


def dump(
    pid: int,
    wiring: Wiring,
    store: ImageStore,
    image: str,
    job: str,
    *,
    cap_mib: int = DEFAULT_CAP_MIB,
    notes: bytes = b"",
) -> float:
    """Save the job whose first process is `pid`, and return the image's size in MiB.

    Call it in a child of `fork_init` that has no other child, and never while a cgroup freezes
    the job. Whether it returns or raises CheckpointError, the job is unharmed and left stopped.
    """
    if os.getpid() != 1:
        raise CheckpointError("the job was not started as a movable one")
    with explained("make a checkpoint"):
        stopped = processes.stop_all()
        processes.require_one_tree(stopped, pid)
        held = processes.holdings(stopped)
        if obstacle := reasons.obstacle(held):
            raise CheckpointError(obstacle)
        with store.draft(processes.memory_bytes(stopped), cap_mib) as draft:
            with files.deleted_mappings_reachable(held):
                _run_criu(pid, wiring, draft, held)
            forget_groups(draft)
            frozen = Frozen(
                pid=pid,
                last_pid=namespaces.last_pid(),
                uid=os.geteuid(),
                gid=os.getegid(),
                clocks=namespaces.clocks_of(pid),
                streams=wiring.names,
                terminal_modes=wiring.terminal_modes(),
                log_sizes=wiring.sync_logs(),
                files=files.record(held),
            )
            return store.commit(draft, image, job, frozen, notes, cap_mib).size / MIB


def _run_criu(pid: int, wiring: Wiring, draft: str, held: processes.Holdings) -> None:
    # No time limit: a CRIU that is killed can leave its own code running inside the job.
    options = [f"--tree={pid}", *_OPTIONS, *wiring.dump_options()]
    try:
        criu.run("dump", draft, options, prepare=lambda: namespaces.share_clocks_with(pid))
    except criu.CriuFailed as failure:
        raise CheckpointError(reasons.dump_failure(failure, held)) from failure
