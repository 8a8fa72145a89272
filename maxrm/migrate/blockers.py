"""The reasons why a job cannot be saved, in words for its user.

To add one, write a function here and put it in one of the two lists at the end of this file:

- BLOCKERS are checked while the job runs, and again for each dump. Each yields sentences of the
  form "cause; what to do", which `maxrm why` shows.
- TRANSIENT_BLOCKERS find states that a job normally leaves within moments. They are checked only
  for a dump, which lets the job run briefly and tries again. Each returns a sentence, or None.

Both see only what the job's processes hold, and test cases go in `tests/migrate/test_refusals.py`.
Reasons that follow from a job's flags are in `maxrm/scheduler/core/migration/movability.py`. A job
with a blocker gets no periodic images either, and a claim ends it.
"""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from maxrm.migrate.inventory import Inventory
from maxrm.migrate.job import MovableJob
from maxrm.migrate.resources import semaphores, system_v, tcp, watches
from maxrm.migrate.resources.sockets import Sockets
from maxrm.system.linux import proc
from maxrm.system.linux.proc import DELETED

LARGEST_DELETED_FILE_BYTES = 1 << 30

_SAVE_ITSELF = "have it save its own state on a --checkpoint-signal"
_GPU_DEVICES = ("/dev/nvidia", "/dev/dri/", "/dev/kfd", "/dev/dxg")
_HARMLESS_DEVICES = re.compile(r"/dev/(null|zero|full|u?random|tty|ptmx|pts/.*|shm(/.*)?)?$")
_SAVED_KERNEL_OBJECTS = ("eventfd", "eventpoll", "signalfd", "timerfd", "inotify", "pidfd")
_NAMESPACES = ("mnt", "pid", "user", "net", "ipc", "uts")


def devices(job: MovableJob, held: Inventory, sockets: Sockets) -> Iterator[str]:
    for path in sorted(held.paths()):
        if path.startswith(_GPU_DEVICES):
            yield f"it uses a GPU ({path}), whose state cannot be saved; {_SAVE_ITSELF}"
            return
        if path.startswith("/dev/") and not _HARMLESS_DEVICES.match(path.removesuffix(DELETED)):
            yield f"it has the device {path} open, which cannot be saved; {_SAVE_ITSELF}"


def kernel_objects(job: MovableJob, held: Inventory, sockets: Sockets) -> Iterator[str]:
    for descriptor in held.one_descriptor_of_each("anon_inode:"):
        kind = descriptor.target.removeprefix("anon_inode:").strip("[]")
        if kind not in _SAVED_KERNEL_OBJECTS and not (
            kind == "io_uring" and job.rings.can_save_all(held)
        ):
            yield f"it uses {kind}, which cannot be saved; turn that off, or {_SAVE_ITSELF}"
    if any(mapping.path.startswith("/[aio]") for mapping in held.mappings):
        yield f"it uses Linux AIO, which cannot be saved; turn that off, or {_SAVE_ITSELF}"


def confined_processes(job: MovableJob, held: Inventory, sockets: Sockets) -> Iterator[str]:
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


def big_deleted_files(job: MovableJob, held: Inventory, sockets: Sockets) -> Iterator[str]:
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


def system_v_objects(job: MovableJob, held: Inventory, sockets: Sockets) -> Iterator[str]:
    yield from system_v.blockers(held, job.started_at)
    yield from semaphores.blockers(job.started_at)


def unknown_watches(job: MovableJob, held: Inventory, sockets: Sockets) -> Iterator[str]:
    # The search is long when it fails, so it is repeated only for a dump.
    if job.watches.paths(held, try_again=job.freezer.pause is not None) is None:
        yield watches.UNKNOWN_FILE


def socket_peers(job: MovableJob, held: Inventory, sockets: Sockets) -> Iterator[str]:
    return sockets.blockers()


def unknown_wait(job: MovableJob, held: Inventory, sockets: Sockets) -> str | None:
    name = job.freezer.unknown_call
    return f"its process {name} is in a wait that a checkpoint would cut short" if name else None


def unsettled_sockets(job: MovableJob, held: Inventory, sockets: Sockets) -> str | None:
    return sockets.transient_blocker() or tcp.transient_blocker(sockets)


def unread_watch_events(job: MovableJob, held: Inventory, sockets: Sockets) -> str | None:
    return watches.transient_blocker(held)


def busy_io_uring(job: MovableJob, held: Inventory, sockets: Sockets) -> str | None:
    return job.rings.transient_blocker(held)


def held_semaphores(job: MovableJob, held: Inventory, sockets: Sockets) -> str | None:
    return semaphores.transient_blocker(held, job.started_at)


def _namespaces(pid: int) -> list[str]:
    return [os.readlink(f"/proc/{pid}/ns/{kind}") for kind in _NAMESPACES]


BLOCKERS: tuple[Callable[[MovableJob, Inventory, Sockets], Iterator[str]], ...] = (
    devices,
    kernel_objects,
    confined_processes,
    big_deleted_files,
    system_v_objects,
    unknown_watches,
    socket_peers,
)
TRANSIENT_BLOCKERS: tuple[Callable[[MovableJob, Inventory, Sockets], str | None], ...] = (
    unknown_wait,
    unsettled_sockets,
    unread_watch_events,
    busy_io_uring,
    held_semaphores,
)


def find(job: MovableJob, held: Inventory, sockets: Sockets) -> tuple[str, ...]:
    """Every reason why a move is certain to fail. The job may be running."""
    found = (reason for blocker in BLOCKERS for reason in blocker(job, held, sockets))
    return tuple(dict.fromkeys(found))


def find_transient(job: MovableJob, held: Inventory, sockets: Sockets) -> str | None:
    """The first reason why the stopped job cannot be saved at this moment, if there is one."""
    return next(filter(None, (blocker(job, held, sockets) for blocker in TRANSIENT_BLOCKERS)), None)
