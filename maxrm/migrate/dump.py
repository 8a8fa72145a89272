"""Saves a job as an image."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from maxrm.migrate import blockers, criu, criu_failures, criu_records
from maxrm.migrate.errors import CheckpointError, as_checkpoint_error
from maxrm.migrate.images.checksums import RunningSums
from maxrm.migrate.images.manifest import MEMORY_PREFIX, Frozen, HeldFile, Manifest, Part
from maxrm.migrate.images.store import DEFAULT_CAP_MIB, MIB, ImageStore
from maxrm.migrate.inventory import Inventory, take_inventory
from maxrm.migrate.job import RESOURCES_PART, MovableJob, SavedResources
from maxrm.migrate.resources import (
    appends,
    files,
    nameless_files,
    nfs_deleted,
    orphans,
    registers,
    semaphores,
    shared_memory,
    system_v,
    tcp,
    temporary,
    terminals,
)
from maxrm.migrate.resources.sockets import Sockets
from maxrm.model.cpus import CpuNeeds
from maxrm.sandbox import namespaces
from maxrm.sandbox.freezer import wait_until_stopped
from maxrm.system.linux import proc, ptrace
from maxrm.wire import stored

_OPTIONS = (f"--ghost-limit={blockers.LARGEST_DELETED_FILE_BYTES}", "--timeout=30")
_FOLLOW_S = 0.02
_STOP_WITHIN_S = 10.0
_VFORK_S = 0.1
_RETRY_RUNS_S = (0.005, 0.01, 0.02, 0.02, 0.05, 0.05, 0.1, 0.1, 0.2, 0.4)  # between tries


class Dumped(NamedTuple):
    size_mib: float
    holds_locks: bool
    outside_peers: tuple[str, ...]
    cpu: CpuNeeds | None


def dump(
    job: MovableJob,
    store: ImageStore,
    image: str,
    *,
    when_stopped: Callable[[], bytes],
    may_run: bool = True,
    cap_mib: int = DEFAULT_CAP_MIB,
    sync: bool = True,
) -> Dumped:
    """Save the job. Whether this returns or raises CheckpointError, it is unharmed and stopped.

    Some states cannot be saved, such as a connection that is half open. With `may_run`, the job
    then runs for some moments more. `when_stopped` is called each time that it has stopped, and
    returns the notes for the manifest. Without `sync`, a power cut may spoil the image until
    `store.sync` is called.

    The caller must have no other child, and no cgroup may be freezing the job. After JobDamaged,
    the job must be killed.
    """
    if os.getpid() != 1:
        raise CheckpointError("the job was not started as a movable one")
    job.appends.pause()
    appended = None
    try:
        with (
            as_checkpoint_error("make a checkpoint"),
            _stopped_without_blockers(job, when_stopped, may_run) as (held, sockets, notes),
            store.draft(held.memory_bytes(), cap_mib, job=job.id) as draft,
        ):
            sums = RunningSums(draft, sync)
            resources = _save_processes(job, held, sockets, draft, sums)
            resources.tcp, resources.outside_peers = tcp.save(sockets), sockets.connections()
            resources.listening = [listener.local for listener in sockets.listeners]
            held_files, copies = _save_files(job, resources, store, draft)
            stored.save(os.path.join(draft, RESOURCES_PART), resources, sync=False)
            names = sorted(os.listdir(draft))
            parts = tuple(copies.get(name) or Part(name, *sums.catch_up(name)) for name in names)
            manifest = Manifest(
                job=job.id, parts=parts, frozen=_frozen(job, held_files), notes=notes
            )
            store.commit(draft, image, manifest, cap_mib, sync=sync)
            appended, job.last_saved = resources.appended, resources
    finally:
        job.appends.watch(appended)
    return Dumped(manifest.size / MIB, manifest.holds_locks, resources.outside_peers, resources.cpu)


@contextmanager
def _stopped_without_blockers(
    job: MovableJob, when_stopped: Callable[[], bytes], may_run: bool
) -> Iterator[tuple[Inventory, Sockets, bytes]]:
    freezer, runs_s = job.freezer, list(_RETRY_RUNS_S if may_run else ())
    while True:
        freezer.stop(parents_first=True)
        if unstopped := _settle(job):
            transient: str | None = f"its process {unstopped[0].name} waits for a disk"
        else:
            notes = when_stopped()
            held = take_inventory(freezer.members())
            if all(process.pid != job.leader for process in (*held.processes, *held.unreadable)):
                raise CheckpointError("the job has just ended")
            with Sockets(held) as sockets:
                if lasting := blockers.find(job, held, sockets):
                    raise CheckpointError(lasting[0], "job_blocked")
                if not (transient := blockers.find_transient(job, held, sockets)):
                    yield held, sockets, notes
                    return
        is_stuck = unstopped and not _have_children(unstopped, job)
        if is_stuck or not runs_s:
            raise CheckpointError(str(transient), "job_blocked")
        freezer.thaw()
        time.sleep(runs_s.pop(0))


def _settle(job: MovableJob) -> list[proc.Process]:
    """The processes that have not stopped. The parent in a `vfork` cannot, until its child runs."""
    deadline = time.monotonic() + _STOP_WITHIN_S
    while (unstopped := job.freezer.settle(_VFORK_S)) and time.monotonic() < deadline:
        if any(process.state == b"D" for process in unstopped) and _have_children(unstopped, job):
            break
        job.freezer.stop()
    return unstopped


def _have_children(processes: list[proc.Process], job: MovableJob) -> bool:
    return not {p.pid for p in processes}.isdisjoint(p.parent for p in job.freezer.members())


def _save_processes(
    job: MovableJob, held: Inventory, sockets: Sockets, draft: str, sums: RunningSums
) -> SavedResources:
    adopted = [p.pid for p in held.processes if p.parent == 1]
    assert job.freezer.pause
    resources = SavedResources(job.freezer.pause, has_stand_in=adopted != [job.leader])
    resources.semaphores = semaphores.save(job.started_at)
    resources.has_opened_terminals = any(d.target.endswith("/ptmx") for d in held.descriptors)
    options = [*_OPTIONS, *job.stdio.dump_options()]
    options += [f"--external=unix[{inode}]" for inode in sockets.outside_unix]
    renamed = nfs_deleted.find(held)
    options += [f"--external={name}" for name in renamed]
    options += [f"--irmap-scan-path={path}" for path in job.watches.paths(held) or ()]
    with ExitStack() as undo:
        undo.callback(_wait_until_stopped, held)
        if nameless := nameless_files.find(held):
            for size in nameless_files.copy_into_memory(nameless):
                job.copied_bytes += size
        terminals.name_controlling_terminals(held)
        resources.copied_bytes = job.copied_bytes
        resources.shared_memory = list(undo.enter_context(shared_memory.detached(held)))
        resources.segments = undo.enter_context(system_v.detached(held, job.started_at, draft))
        resources.rings = undo.enter_context(job.rings.closed(held))
        _wait_until_stopped(held)
        if resources.has_stand_in:
            undo.enter_context(orphans.stand_in(job.leader))
            undo.enter_context(orphans.shown_as_its_children(adopted, draft))
        root = orphans.STAND_IN_PID if resources.has_stand_in else job.leader
        _run_criu(job, [f"--tree={root}", *options], draft, sums)
    for process in held.processes:
        if not os.path.exists(os.path.join(draft, f"core-{process.pid}.img")):
            raise CheckpointError(f"CRIU left out its process {process.name}")
    criu_records.make_portable(draft, adopted, sockets.outside_unix)
    if renamed:
        criu_records.name_external_files(draft, renamed)
        resources.nfs_deleted = nfs_deleted.save(renamed.values(), draft)
    stacks = criu_records.signal_stack_sizes(draft)
    has_small_stack = any(size < registers.SAFE_SIGNAL_STACK_BYTES for size in stacks)
    resources.cpu = replace(job.cpu_needs, fixed_registers=has_small_stack)
    if ptrace.IS_SUPPORTED:
        resources.signal_masks = criu_records.block_signals(draft)
    return resources


def _wait_until_stopped(held: Inventory) -> None:
    for process in held.processes:
        wait_until_stopped(process.pid)


def _run_criu(job: MovableJob, options: list[str], draft: str, sums: RunningSums) -> None:
    """There is no time limit, since a killed CRIU can leave its own code running in the job."""
    prepare = partial(namespaces.share_clocks_with, job.leader)
    try:
        with criu.running(
            "dump", draft, options, pool_account=job.pool_account, prepare=prepare
        ) as ends_within:
            while not ends_within(_FOLLOW_S):
                for name in os.listdir(draft):
                    if name.startswith(MEMORY_PREFIX):
                        sums.catch_up(name)
    except criu.CriuFailed as failure:
        raise criu_failures.dump_failure(failure) from failure


def _save_files(
    job: MovableJob, resources: SavedResources, store: ImageStore, draft: str
) -> tuple[list[HeldFile], dict[str, Part]]:
    """The files that a restore must find, and the copies among the image's parts."""
    held, folders = take_inventory(job.freezer.members()), job.folders
    temporary.pack_tmpdir(folders.tmpdir, draft)
    arguments = (word for process in held.processes for word in proc.arguments(process.pid))
    named = {*held.paths(), *held.working_folders(), *(job.watches.paths(held) or ())}
    named.update(os.path.normpath(word.rpartition("=")[2]) for word in arguments)
    excluded = {folders.state, *job.stdio.log_paths()}
    use = temporary.Use(job.started_at, named, files.written_paths(held), excluded)
    for folder in job.shared_folders:
        if saved := folder.pack(draft, use):
            resources.folders[folder.path] = saved
    packed = {path for path in held.paths() if any(f.has_packed(path) for f in job.shared_folders)}
    resources.cgroup_files = files.read_cgroup_files(held)
    resources.locks_in_folders = files.record_locks(held, packed)
    copies: dict[str, Part] = {}

    def keep_copy(path: str) -> str:
        part = store.keep_copy(path, draft)
        return copies.setdefault(part.name, part).name

    others = {path for path in held.paths() - packed if not path.startswith(f"{folders.tmpdir}/")}
    others -= resources.nfs_deleted.keys()
    held_files = files.record(held, others, keep_copy, job.copies_folder)
    logs = [file for file in held_files if file.path not in excluded]
    resources.appended = appends.find(held, logs, job.appends.shared)
    return [replace(file, path=job.as_seen_by_job(file.path)) for file in held_files], copies


def _frozen(job: MovableJob, held_files: list[HeldFile]) -> Frozen:
    # Time that the job spent frozen is left out, so that its deadlines are as far away as before.
    still_ns = job.freezer.still_for_ns
    monotonic, boottime = namespaces.clocks_of(job.leader)
    return Frozen(
        pid=job.leader,
        last_pid=namespaces.last_pid(),
        uid=os.geteuid(),
        gid=os.getegid(),
        clocks=(monotonic - still_ns, boottime - still_ns),
        streams=job.stdio.names,
        terminal_modes=job.stdio.terminal_modes(),
        log_sizes=job.stdio.sync_logs(),
        files=tuple(held_files),
    )
