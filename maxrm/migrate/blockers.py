"""Why a job cannot be saved or restored, in the words of its user.

Each blocker is a function in BLOCKERS. It yields sentences of the form "cause; what to do".
"""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from maxrm.migrate.criu import CriuFailed
from maxrm.migrate.errors import DISK_FULL, CheckpointError
from maxrm.migrate.inventory import Inventory
from maxrm.migrate.job import MovableJob
from maxrm.migrate.resources import files, semaphores, system_v, watches
from maxrm.migrate.resources.sockets import Sockets
from maxrm.system.linux import proc
from maxrm.system.linux.proc import DELETED

TOO_OLD = "this host's CRIU is too old for its kernel"
LARGEST_DELETED_FILE_BYTES = 1 << 30

_SAVE_ITSELF = "have it save its own state on a --checkpoint-signal"
_GPU_DEVICES = ("/dev/nvidia", "/dev/dri/", "/dev/kfd", "/dev/dxg")
_HARMLESS_DEVICES = re.compile(r"/dev/(null|zero|full|u?random|tty|ptmx|pts/.*|shm(/.*)?)?$")
_SAVED_KERNEL_OBJECTS = ("eventfd", "eventpoll", "signalfd", "timerfd", "inotify", "pidfd")
_NAMESPACES = ("mnt", "pid", "user", "net", "ipc", "uts")
_SIGNS = {
    "No space left on device": DISK_FULL,
    "Disk quota exceeded": DISK_FULL,
    "vDSO area bounds": TOO_OLD,
    "unrecognized option": TOO_OLD,
    "capabilities do not match": "this host's CPU lacks instructions that the job may be using",
    "FPU feature": "this host's CPU lacks registers that the job may be using",
    "Address already in use": "an address at which the job listens is taken on this host",
    "Cannot allocate memory": "this host has too little free memory",
    "Failed to resolve mapping": "it has mapped a file that lies on an overlay",
}


def devices(job: MovableJob, held: Inventory) -> Iterator[str]:
    for path in sorted(held.paths()):
        if path.startswith(_GPU_DEVICES):
            yield f"it uses a GPU ({path}), whose state cannot be saved; {_SAVE_ITSELF}"
            return
        if path.startswith("/dev/") and not _HARMLESS_DEVICES.match(path.removesuffix(DELETED)):
            yield f"it has the device {path} open, which cannot be saved; {_SAVE_ITSELF}"


def kernel_objects(job: MovableJob, held: Inventory) -> Iterator[str]:
    for descriptor in held.one_descriptor_of_each("anon_inode:"):
        kind = descriptor.target.removeprefix("anon_inode:").strip("[]")
        if kind not in _SAVED_KERNEL_OBJECTS and not (
            kind == "io_uring" and job.rings.can_save_all(held)
        ):
            yield f"it uses {kind}, which cannot be saved; turn that off, or {_SAVE_ITSELF}"
    if any(mapping.path.startswith("/[aio]") for mapping in held.mappings):
        yield f"it uses Linux AIO, which cannot be saved; turn that off, or {_SAVE_ITSELF}"


def confined_processes(job: MovableJob, held: Inventory) -> Iterator[str]:
    for process in held.unreadable:
        yield f"its process {process.name} forbids reading its memory; start it outside the job"
    own_status, own_namespaces = proc.fields(os.getpid()), _namespaces(os.getpid())
    for process in held.processes:
        with suppress(OSError):
            status, its = proc.fields(process.pid), f"its process {process.name}"
            if int(status[b"TracerPid"]) > 1:  # the supervisor itself is 1
                yield f"{its} is being traced; end the debugger or profiler"
            elif _namespaces(process.pid) != own_namespaces:
                yield f"{its} runs in a container; run it without, or {_SAVE_ITSELF}"
            elif status.get(b"Seccomp_filters") != own_status.get(b"Seccomp_filters"):
                yield f"{its} has confined itself with seccomp; turn its sandbox off"


def big_deleted_files(job: MovableJob, held: Inventory) -> Iterator[str]:
    for descriptor in held.descriptors:
        if descriptor.target.endswith(DELETED) and not descriptor.target.startswith("/memfd:"):
            with suppress(OSError):
                status = os.stat(descriptor.link)
                if (
                    stat.S_ISREG(status.st_mode)
                    and status.st_blocks * 512 > LARGEST_DELETED_FILE_BYTES
                ):
                    path = descriptor.target.removesuffix(DELETED)
                    yield f"it holds the deleted file {path}, which is over 1 GiB; {_SAVE_ITSELF}"


def system_v_objects(job: MovableJob, held: Inventory) -> Iterator[str]:
    yield from system_v.blockers(held, job.started_at)
    yield from semaphores.blockers(job.started_at)


def unknown_watches(job: MovableJob, held: Inventory) -> Iterator[str]:
    # The search is long when it fails, so it is repeated only for a dump.
    if job.watches.paths(held, try_again=job.freezer.pause is not None) is None:
        yield watches.UNKNOWN_FILE


BLOCKERS: tuple[Callable[[MovableJob, Inventory], Iterator[str]], ...] = (
    devices,
    kernel_objects,
    confined_processes,
    big_deleted_files,
    system_v_objects,
    unknown_watches,
)


def find(job: MovableJob, held: Inventory, sockets: Sockets) -> tuple[str, ...]:
    """What is certain to defeat a move. The job may be running."""
    found = [reason for blocker in BLOCKERS for reason in blocker(job, held)]
    return tuple(dict.fromkeys((*found, *sockets.blockers())))


def dump_failure(failure: CriuFailed) -> CheckpointError:
    reason = _known(failure) or str(failure)
    return CheckpointError(reason, "disk_full" if reason == DISK_FULL else "job_blocked")


def restore_failure(failure: CriuFailed) -> str:
    if match := re.search(r"File (.*) has bad build-ID", failure.log):
        return files.other_build("/" + match[1].lstrip("/"))
    if match := re.search(r"Can't open file (.*) on restore: (.*)", failure.log):
        return f"/{match[1].lstrip('/')}, which the job uses, cannot be opened here: {match[2]}"
    return _known(failure) or str(failure)


def _known(failure: CriuFailed) -> str | None:
    errors = "\n".join(line for line in failure.log.splitlines() if "Warn " not in line)
    return next((reason for sign, reason in _SIGNS.items() if sign in errors), None)


def _namespaces(pid: int) -> list[str]:
    return [os.readlink(f"/proc/{pid}/ns/{kind}") for kind in _NAMESPACES]
