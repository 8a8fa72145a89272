"""Restores a job from an image."""

import os
import shutil
import signal
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from maxrm.migrate import criu, criu_failures, criu_records
from maxrm.migrate.errors import CheckpointError, as_checkpoint_error
from maxrm.migrate.images.manifest import Manifest
from maxrm.migrate.images.store import MIB, ImageStore
from maxrm.migrate.job import RESOURCES_PART, MovableJob, SavedResources
from maxrm.migrate.resources import (
    appends,
    files,
    nfs_deleted,
    orphans,
    registers,
    semaphores,
    shared_memory,
    system_v,
    tcp,
    temporary,
)
from maxrm.migrate.resources.append_watcher import read_evidence
from maxrm.migrate.resources.appends import AppendedFile
from maxrm.sandbox import namespaces
from maxrm.sandbox.freezer import Pause, wait_until_stopped
from maxrm.system.linux import cpu, ptrace
from maxrm.system.linux.ptrace import TracedProcess
from maxrm.wire import stored

_MIN_TIMEOUT_S = 60
_SLOWEST_DISK_MIB_PER_S = 5


def restore(
    job: MovableJob,
    store: ImageStore,
    image: str,
    *,
    roll_back_logs: bool = True,
    source_lives: bool = False,
) -> list[str]:
    """Restore a job as the caller's child, with every process stopped until its freezer thaws it.

    Returns sentences on what its user should know. The job's clocks go on from where they were;
    its autogroup, I/O priority and CPU affinity are not restored. The caller must be a fresh child
    of `fork_init`. If this raises CheckpointError, no process is left, and nothing that the job
    wrote has been lost.

    With `source_lives`, no file is rolled back. The source of a move is stopped, so a file can
    only have grown if the move has been given up, and the source is the one that goes on.
    """
    if os.getpid() != 1:
        raise CheckpointError(
            "this host does not allow the namespaces that a restore needs", "host_unfit"
        )
    with as_checkpoint_error("restore the checkpoint", "host_unfit"):
        manifest = store.manifest(image)
        store.verify(
            image, (part for part in manifest.parts if not (part.is_memory or part.is_copy))
        )
        frozen, resources = manifest.frozen, _read_resources(store.path(image))
        if (frozen.uid, frozen.gid) != (os.geteuid(), os.getegid()):
            raise CheckpointError("your account has another user or group id on this host")
        if max(frozen.pid, frozen.last_pid) > namespaces.highest_pid():
            raise CheckpointError("this host's kernel.pid_max is lower than the job's process ids")
        if resources.cpu and (objection := resources.cpu.objection(cpu.flags())):
            raise CheckpointError(f"this host's CPU {objection}")
        tcp.require_ports_free(resources.listening)
        # A terminal must get its old number back. An interactive job needs the host's terminals.
        if resources.has_opened_terminals and not frozen.terminal_modes:
            namespaces.use_private_terminals()
        _unpack_folders(job, resources, store.path(image))
        evidence = {} if source_lives else read_evidence(job.folders.evidence, job.id)
        own, shared = appends.sort_grown(resources.appended, evidence)
        grown = {file.path for file in (*own, *shared)}
        others = (file for file in frozen.files if file.path not in grown)
        moved = files.provide(others, store, image, job.copies_folder)
        stand_ins = files.provide_cgroup_files(resources.cgroup_files, job.copies_folder)
        files.require_locks_free(frozen.files)
        try:
            path = store.path(image)
            with (
                nfs_deleted.provided(resources.nfs_deleted, path, job.folders.workspace) as deleted,
                _with_files_relocated(
                    job, path, moved | stand_ins | deleted, {*grown, *stand_ins}
                ) as folder,
            ):
                _restore_processes(job, store, image, folder, manifest, resources)
            if resources.cpu:
                job.cpu_needs = resources.cpu.after_running_on(cpu.flags())
            job.leader, job.copied_bytes = frozen.pid, resources.copied_bytes
            job.stdio.set_terminal_modes(frozen.terminal_modes)
            remarks = [f"its connection to {peer} was cut" for peer in resources.outside_peers]
            remarks += (
                f"this host lacks the address {host}, so it now has port {port} on all addresses"
                for host, port in resources.listening
                if not tcp.is_local(host)
            )
            remarks += _roll_back(own, shared)
            if roll_back_logs and not source_lives:
                job.stdio.roll_back_logs(frozen.log_sizes)
        except BaseException:
            _kill_and_reap_all()
            raise
    job.appends.watch(
        [replace(f, is_shared=f.is_shared or f in shared) for f in resources.appended]
    )
    return remarks


def _read_resources(image: str) -> SavedResources:
    path = os.path.join(image, RESOURCES_PART)
    return stored.load(path, SavedResources) if os.path.exists(path) else SavedResources(Pause())


def _unpack_folders(job: MovableJob, resources: SavedResources, image: str) -> None:
    temporary.unpack_tmpdir(image, job.folders.tmpdir)
    shutil.rmtree(job.folders.workspace, ignore_errors=True)
    os.makedirs(job.folders.workspace, 0o700, exist_ok=True)
    for folder in job.shared_folders:
        if saved := resources.folders.get(folder.path):
            folder.set_saved(saved)
            if not (folder.is_unchanged_on_host(saved) and _has_its_locks_free(resources)):
                folder.unpack(image, kept=job.folders.state)


def _has_its_locks_free(resources: SavedResources) -> bool:
    try:
        files.require_locks_free(resources.locks_in_folders)
    except (CheckpointError, OSError):
        return False
    return True


@contextmanager
def _with_files_relocated(
    job: MovableJob, image: str, moved: dict[str, str], grown: Collection[str]
) -> Iterator[str]:
    """The folder for CRIU to read: the image, or links to it beside a changed list of files."""

    def new_path(path: str, is_deleted: bool) -> str:
        path = job.as_seen_by_job(path)
        if not is_deleted:
            return moved.get(path, path)
        # CRIU makes a deleted file under its old name, and deletes it again.
        if os.access(os.path.dirname(path), os.W_OK):
            return path
        return os.path.join(job.folders.workspace, os.path.basename(path))

    folder = os.path.join(job.folders.workspace, "image")
    os.mkdir(folder, 0o700)
    try:
        listing = os.path.join(folder, criu_records.FILES)
        if criu_records.adapt_files(image, listing, new_path, grown, tcp.is_local):
            for name in set(os.listdir(image)) - {criu_records.FILES}:
                os.symlink(os.path.join(image, name), os.path.join(folder, name))
            yield folder
        else:
            yield image
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _restore_processes(
    job: MovableJob,
    store: ImageStore,
    image: str,
    folder: str,
    manifest: Manifest,
    resources: SavedResources,
) -> None:
    if resources.segments or resources.semaphores:
        system_v.enter_own_namespace()
    namespaces.set_last_pid(1)
    # CRIU's own check of the CPU allows no further registers. Only images of 0.1.0 still need it.
    cpu_check = "--cpu-cap=none" if resources.cpu else "--cpu-cap=fpu,ins"
    _run_criu(job, store, image, folder, manifest, cpu_check)
    namespaces.set_last_pid(max(manifest.frozen.last_pid, namespaces.LAST_RESERVED_PID))
    if resources.has_stand_in:
        orphans.dismiss_stand_in()
    members = job.freezer.members()
    for process in members:
        wait_until_stopped(process.pid)
    for process in (each for each in members if each.state != b"Z" and resources.signal_masks):
        with TracedProcess(process.pid) as traced:
            for thread in traced.threads:
                thread.set_signal_mask(resources.signal_masks[thread.tid])
    needs = resources.cpu  # with a baseline, its processes may have started on any lesser CPU
    if ptrace.IS_SUPPORTED and needs and (needs.baseline or needs.flags != cpu.flags()):
        registers.widen_loader_frames(members, cpu.flags())
    for ring in resources.rings:
        job.rings.reopen(ring)
    shared_memory.reattach(resources.shared_memory)
    system_v.restore(resources.segments, store.path(image))
    semaphores.restore(resources.semaphores)
    if resources.tcp:
        tcp.restore(resources.tcp)
    for process in members:
        wait_until_stopped(process.pid)
    job.freezer.adopt(resources.pause)


def _roll_back(own: list[AppendedFile], shared: list[AppendedFile]) -> Iterator[str]:
    for file in own:
        kept = appends.roll_back(file)
        yield f"what it had added to {file.path} since its image was cut off, and is in {kept}"
    for file in shared:
        yield (
            f"{file.path} was not rolled back, as another process may have written to it, so "
            "the job repeats any lines that it had added since its image"
        )


def _kill_and_reap_all() -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(-1, signal.SIGKILL)  # as PID 1, this reaches the namespace and no further
        while True:
            os.wait()


def _run_criu(
    job: MovableJob, store: ImageStore, image: str, folder: str, manifest: Manifest, cpu_check: str
) -> None:
    replacements = job.stdio.replacements(manifest.frozen.streams)
    streams = {name: os.dup(fd) for name, fd in replacements.items()}
    options = ["--restore-detached", "--skip-file-rwx-check", cpu_check]
    options += [f"--inherit-fd=fd[{fd}]:{name}" for name, fd in streams.items()]
    try:
        with criu.running(
            "restore",
            folder,
            options,
            pool_account=job.pool_account,
            prepare=lambda: namespaces.resume_clocks(manifest.frozen.clocks),
            fds=list(streams.values()),
            timeout_s=_MIN_TIMEOUT_S + manifest.size / MIB / _SLOWEST_DISK_MIB_PER_S,
        ):
            # The memory can be checked meanwhile, since the job does not run yet.
            store.verify(image, (part for part in manifest.parts if part.is_memory))
    except criu.CriuFailed as failure:
        raise CheckpointError(criu_failures.restore_failure(failure)) from failure
    finally:
        for fd in streams.values():
            os.close(fd)
