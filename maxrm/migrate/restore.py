"""Bringing a job back from an image."""

import os
import signal
from contextlib import suppress
from typing import NamedTuple

from maxrm.migrate import criu, files, namespaces, processes, reasons, temporary
from maxrm.migrate.errors import CheckpointError, explained
from maxrm.migrate.manifest import Manifest
from maxrm.migrate.store import MIB, ImageStore
from maxrm.migrate.wiring import Wiring

_LEAST_PATIENCE_S = 60
_SLOWEST_DISK_MIB_PER_S = 5


class Restored(NamedTuple):
    pid: int
    notes: bytes


def restore(store: ImageStore, image: str, wiring: Wiring, tmpdir: str | None = None) -> Restored:
    """Restore a job as the caller's child, with every process stopped, and roll its logs back.

    Call it in a fresh child of `fork_init`. The job's clocks go on from where they were; its
    autogroup, I/O priority and CPU affinity are not restored. If it raises CheckpointError, no
    process is left and no file outside `tmpdir` has been changed.
    """
    if os.getpid() != 1:
        raise CheckpointError("this host does not allow the namespaces that a restore needs")
    with explained("restore the checkpoint"):
        manifest = store.manifest(image)
        store.verify(image, (part for part in manifest.parts if not part.is_memory))
        frozen = manifest.frozen
        if (frozen.uid, frozen.gid) != (os.geteuid(), os.getegid()):
            raise CheckpointError("your account has another user or group id on this host")
        files.require_unchanged(frozen.files)
        if tmpdir:
            temporary.unpack(store.path(image), tmpdir)
        try:
            namespaces.set_last_pid(1)
            _run_criu(store, image, manifest, wiring)
            namespaces.set_last_pid(max(frozen.last_pid, namespaces.LAST_RESERVED_PID))
            processes.stop_all()
            wiring.set_terminal_modes(frozen.terminal_modes)
            wiring.roll_back_logs(frozen.log_sizes)
        except BaseException:
            _kill_and_reap_all()
            raise
    return Restored(frozen.pid, manifest.notes)


def _kill_and_reap_all() -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(-1, signal.SIGKILL)  # as PID 1, this reaches the namespace and no further
        while True:
            os.wait()


def _run_criu(store: ImageStore, image: str, manifest: Manifest, wiring: Wiring) -> None:
    streams = {n: os.dup(fd) for n, fd in wiring.replacements(manifest.frozen.streams).items()}
    options = ["--restore-detached", "--skip-file-rwx-check"]
    options += [f"--inherit-fd=fd[{fd}]:{name}" for name, fd in streams.items()]
    try:
        with criu.running(
            "restore",
            store.path(image),
            options,
            prepare=lambda: namespaces.resume_clocks(manifest.frozen.clocks),
            fds=list(streams.values()),
            timeout_s=_LEAST_PATIENCE_S + manifest.size / MIB / _SLOWEST_DISK_MIB_PER_S,
        ):
            # The memory can be checked meanwhile, since the job does not run yet.
            store.verify(image, (part for part in manifest.parts if part.is_memory))
    except criu.CriuFailed as failure:
        raise CheckpointError(reasons.restore_failure(failure)) from failure
    finally:
        for fd in streams.values():
            os.close(fd)
