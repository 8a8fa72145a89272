"""Saving a job as an image."""

import os
from functools import partial

from maxrm.migrate import criu, files, namespaces, processes, reasons, temporary
from maxrm.migrate.checksums import RunningSums
from maxrm.migrate.errors import CheckpointError, explained
from maxrm.migrate.groups import forget_groups
from maxrm.migrate.manifest import MEMORY_PREFIX, Frozen, Manifest, Part
from maxrm.migrate.store import DEFAULT_CAP_MIB, MIB, ImageStore
from maxrm.migrate.wiring import Wiring

_OPTIONS = ("--ghost-limit=1G", "--timeout=30")
_FOLLOW_S = 0.02


def dump(
    pid: int,
    wiring: Wiring,
    store: ImageStore,
    image: str,
    job: str,
    *,
    cap_mib: int = DEFAULT_CAP_MIB,
    notes: bytes = b"",
    tmpdir: str | None = None,
    sync: bool = True,
) -> float:
    """Save the job whose first process is `pid`, and return the image's size in MiB.

    `tmpdir` is the job's own folder for temporary files, which goes into the image. Without
    `sync`, a power cut may spoil the image until `store.sync` is called.

    Call it in a child of `fork_init` that has no other child, and never while a cgroup freezes
    the job. Whether it returns or raises CheckpointError, the job is unharmed and left stopped.
    """
    if os.getpid() != 1:
        raise CheckpointError("the job was not started as a movable one")
    with explained("make a checkpoint"):
        stopped = processes.stop_for_dump()
        processes.require_one_tree(stopped, pid)
        held = processes.holdings(stopped)
        if obstacle := reasons.obstacle(held):
            raise CheckpointError(obstacle)
        with store.draft(processes.memory_bytes(stopped), cap_mib) as draft:
            sums = RunningSums(draft, sync)
            with files.deleted_mappings_reachable(held):
                _run_criu(pid, wiring, draft, held, sums)
            forget_groups(draft)
            if tmpdir:
                temporary.pack(tmpdir, draft)
            frozen = Frozen(
                pid=pid,
                last_pid=namespaces.last_pid(),
                uid=os.geteuid(),
                gid=os.getegid(),
                clocks=namespaces.clocks_of(pid),
                streams=wiring.names,
                terminal_modes=wiring.terminal_modes(),
                log_sizes=wiring.sync_logs(),
                files=files.record(held, tmpdir),
            )
            parts = tuple(Part(name, *sums.catch_up(name)) for name in sorted(os.listdir(draft)))
            manifest = Manifest(job=job, parts=parts, frozen=frozen, notes=notes)
            store.commit(draft, image, manifest, cap_mib, sync=sync)
    return manifest.size / MIB


def _run_criu(
    pid: int, wiring: Wiring, draft: str, held: processes.Holdings, sums: RunningSums
) -> None:
    """It has no time limit: a CRIU that is killed can leave its own code running in the job."""
    options = [f"--tree={pid}", *_OPTIONS, *wiring.dump_options()]
    prepare = partial(namespaces.share_clocks_with, pid)
    try:
        with criu.running("dump", draft, options, prepare=prepare) as ends_within:
            while not ends_within(_FOLLOW_S):
                for name in os.listdir(draft):
                    if name.startswith(MEMORY_PREFIX):
                        sums.catch_up(name)
    except criu.CriuFailed as failure:
        raise CheckpointError(reasons.dump_failure(failure, held)) from failure
