"""Keeps the list of each job's checkpoint images and their copies, and orders copies made."""

from collections import Counter
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from maxrm.scheduler.core.execution.links import link_to, mark_possible_orphans, send_clean_up
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.placement.image_choice import holders, is_being_copied
from maxrm.scheduler.core.state.jobs import Job, KeptImage
from maxrm.scheduler.core.state.leader import LeaderState, PendingCopy, Run
from maxrm.scheduler.core.state.records import ImagesChanged
from maxrm.scheduler.core.state.transitions import IMAGES, ImageEvent, ImageState
from maxrm.wire.messages.launcher import CopyImage
from maxrm.wire.messages.orders import DropImages, Image

_MOST_UNPROVEN = 3


def fire(core: LeaderState, job: Job, event: ImageEvent, which: Iterable[KeptImage]) -> None:
    """Apply an event to some of a job's images, by the table in `state/transitions.py`."""
    ids, after = {kept.image.id for kept in which}, []
    for kept in job.images:
        state = IMAGES.get((kept.state, event), kept.state) if kept.image.id in ids else kept.state
        if state != "dropped":
            after.append(replace(kept, state=state))
    keep_only(core, job, tuple(after))


def keep_only(core: LeaderState, job: Job, images: tuple[KeptImage, ...]) -> None:
    """Record these as the job's images, and have every other copy removed."""
    if images == job.images:
        return
    before = [kept for kept in job.images if kept.state != "expected"]
    core.record(ImagesChanged(job.id, images))
    for old in before:
        new = find_image(job, old.image.id)
        for host in old.hosts:
            if new is None or host not in new.hosts:
                drop_copy(core, core.state.user_of(job), old.image.id, host)


def drop_copy(core: LeaderState, user: str, id: str, host: str) -> None:
    send_clean_up(core, link_to(core, user, host), DropImages((id,)))


def find_image(job: Job, id: str) -> KeptImage | None:
    return next((kept for kept in job.images if kept.image.id == id), None)


def adopt(
    core: LeaderState, run: Run, image: Image | None, state: ImageState = "unproven"
) -> KeptImage | None:
    """Take note of an image that an attempt reports, unless that was done before.

    Only a move asks for images that are not synced, and it first uses up an attempt number. So
    all images of an attempt that still has its job's last number are durable.
    """
    job = run.job
    if image is None or image.job != job.id or not image.id:
        return None
    if job.last_attempt == run.attempt.number:
        state = "durable"
    if kept := find_image(job, image.id):
        if state == "durable":
            fire(core, job, "synced", [kept])
    elif image.id != run.newest_image:
        add(core, job, image, run.link.host, state)
    run.newest_image = image.id
    return find_image(job, image.id)


def add(core: LeaderState, job: Job, image: Image, host: str, state: ImageState) -> None:
    """Add a job's newest image. The last durable one with two copies stays beside it."""
    older = job.images
    keep_only(core, job, (*older, KeptImage(image, host, (host,), state)))
    move = core.migration.moves.get(job.id)
    in_use = move.image.image.id if move and move.image else ""
    older = tuple(kept for kept in _replaced_by(image, older, job) if kept.image.id != in_use)
    if state == "durable":
        spare = [kept for kept in older if kept.state == "durable" and len(kept.hosts) > 1][-1:]
        fire(core, job, "newer is durable", (kept for kept in older if kept not in spare))
    else:
        fire(core, job, "newer was made", older)
        unproven = [kept for kept in job.images if kept.state == "unproven"]
        fire(core, job, "crowded out", unproven[:-_MOST_UNPROVEN])


def add_copy(core: LeaderState, job: Job, kept: KeptImage, host: str, *, synced: bool) -> None:
    """Note that one more host has the image. If it is synced there, older images are dropped."""
    older = job.images[: job.images.index(kept)]
    _set_hosts(core, job, kept, tuple(dict.fromkeys((*kept.hosts, host))))
    if synced:
        fire(core, job, "synced", [kept])
        fire(core, job, "newer is durable", _replaced_by(kept.image, older, job))


def _replaced_by(newer: Image, older: Iterable[KeptImage], job: Job) -> list[KeptImage]:
    """Those of the older images that a newer one makes needless.

    An image may come too late for an attempt that is being restored from an earlier point. It is
    dropped itself once that attempt may have run, so it cannot replace the images up to that point.
    """
    is_too_late = job.phase == "starting" and newer.ran_s > job.saved_s
    return [kept for kept in older if not (is_too_late and kept.image.ran_s <= job.saved_s)]


def drop_bad_copy(core: LeaderState, job: Job, id: str, host: str) -> None:
    """Drop a copy that was found corrupt or missing. The image goes with its last copy."""
    kept = find_image(job, id)
    if kept and kept.hosts == (host,):
        fire(core, job, "last copy is bad", [kept])
    elif kept:
        _set_hosts(core, job, kept, tuple(name for name in kept.hosts if name != host))


def drop_spare_copy(core: LeaderState, job: Job, kept: KeptImage, host: str) -> None:
    """Free the disk of a host that cannot use its copy, if two older copies are within reach."""
    if host in holders(core, job, kept)[2:]:
        _set_hosts(core, job, kept, tuple(name for name in kept.hosts if name != host))


def _set_hosts(core: LeaderState, job: Job, kept: KeptImage, hosts: tuple[str, ...]) -> None:
    replace_image(core, job, kept, replace(kept, hosts=hosts))


def replace_image(core: LeaderState, job: Job, kept: KeptImage, changed: KeptImage) -> None:
    keep_only(core, job, tuple(changed if old == kept else old for old in job.images))


def copy(
    core: LeaderState,
    job: Job,
    kept: KeptImage,
    target: str,
    *,
    sync: bool = True,
    failed: Collection[str] = (),
) -> None:
    """Have an image copied. `failed` are hosts with which earlier tries of this copy failed."""
    if (kept.image.id, target) not in core.migration.copies:
        untried = [host for host in holders(core, job, kept) if host not in failed]
        source, user = (untried or kept.hosts)[0], core.state.user_of(job)
        core.migration.copies[kept.image.id, target] = PendingCopy(user, sync, tuple(failed))
        mark_possible_orphans(core, link_to(core, user, target))
        core.instructions.append(CopyImage(user, kept.image, source, target, sync))


def back_up(core: LeaderState, job: Job, kept: KeptImage, failed: Collection[str] = ()) -> bool:
    """Have an image copied to a second host. False if there is none, or no need."""
    if len(kept.hosts) > 1:
        return False
    if is_being_copied(core, kept):
        return True
    unfit = {*kept.hosts, *failed, *core.runners.unreachable.get(core.state.user_of(job), ())}
    others = [
        host
        for host in core.hosts.rows
        if host.up
        and host.sample.owner != "claimed"
        and host.sample.disk_free_mib > 2 * kept.image.size_mib
        and host.name not in unfit
    ]
    if others:
        arriving = Counter(target for _, target in core.migration.copies)

        def merit(host: Host) -> tuple[object, ...]:
            """A scheduler's host is spared. Then it is best where the job may go on."""
            is_spared, sample = host.name in core.config.schedulers, host.sample
            return (
                not is_spared,
                sample.owner == "absent",
                -arriving[host.name],
                sample.disk_free_mib,
            )

        copy(core, job, kept, max(others, key=merit).name, failed=failed)
    return bool(others)


def back_up_after_placement(core: LeaderState, _: object) -> None:
    """A job that has left its host gets its second copy by going on, if it can do so at once."""
    for job_id, id in list(core.migration.backups_due.items()):
        job = core.state.find(job_id)
        if not (job and job.phase == "starting"):
            del core.migration.backups_due[job_id]
            if job and (kept := find_image(job, id)):
                back_up(core, job, kept)
