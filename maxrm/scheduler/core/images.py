"""Which checkpoint images a job has, and on which hosts."""

from msgspec.structs import replace

from maxrm.scheduler.core.context import Core, Run
from maxrm.scheduler.core.jobs import Job, KeptImage
from maxrm.scheduler.core.links import link_to, send_clean_up, suspect_strays
from maxrm.scheduler.core.records import ImagesChanged
from maxrm.wire.launcher import CopyImage
from maxrm.wire.orders import DropImages, Image


def holders(core: Core, job: Job, kept: KeptImage) -> list[str]:
    """The hosts that have a copy and can be reached."""
    hosts = core.hosts.by_name
    lost = core.unreachable.get(core.state.submissions[job.number].user, ())
    return [name for name in kept.hosts if name in hosts and hosts[name].up and name not in lost]


def best_image(core: Core, job: Job) -> KeptImage:
    """The newest that can be reached, or else the newest."""
    return next((kept for kept in job.images[::-1] if holders(core, job, kept)), job.images[-1])


def find_image(job: Job, id: str) -> KeptImage | None:
    return next((kept for kept in job.images if kept.image.id == id), None)


def keep_only(core: Core, job: Job, images: tuple[KeptImage, ...]) -> None:
    """Make these the job's images, and have every other copy removed."""
    if images == job.images:
        return
    before, user = job.images, core.state.submissions[job.number].user
    core.record(ImagesChanged(job.id, images))
    for old in before:
        new = find_image(job, old.image.id)
        for host in old.hosts:
            if new is None or host not in new.hosts:
                drop_copy(core, user, old.image.id, host)


def drop_copy(core: Core, user: str, id: str, host: str) -> None:
    send_clean_up(core, link_to(core, user, host), DropImages((id,)))


def adopt(core: Core, run: Run, image: Image | None) -> KeptImage | None:
    """Take note of an image that an attempt made. The last with two copies stays beside it.

    In a move the new one may not be on disk yet, so then some earlier one stays in any case.
    """
    job, host = run.job, run.link.host
    if image is None or image.job != job.id:
        return None
    if image.id != run.newest_image and not find_image(job, image.id):
        run.newest_image = image.id
        safe = [kept for kept in job.images if len(kept.hosts) > 1][-1:]
        if not safe and job.id in core.moves:
            safe = list(job.images[:1])
        keep_only(core, job, (*safe, KeptImage(image, host, (host,))))
    return find_image(job, image.id)


def note_copy(core: Core, job: Job, kept: KeptImage, host: str) -> None:
    """An image is on a second host. If it is to last, older ones are of no more use."""
    copied, at = (
        replace(kept, hosts=tuple(dict.fromkeys((*kept.hosts, host)))),
        job.images.index(kept),
    )
    older = job.images[:at] if is_passing(core, job, kept) else ()
    keep_only(core, job, (*older, copied, *job.images[at + 1 :]))


def is_passing(core: Core, job: Job, kept: KeptImage) -> bool:
    """Whether it only carries the job to a warm target. Such an image is never synced."""
    move = core.moves.get(job.id)
    if not (move and move.goal == "move" and move.image and find_image(job, move.warm)):
        return False
    return kept.image.id == move.image.image.id != move.warm


def distrust(core: Core, job: Job, id: str, host: str) -> None:
    """Give up one copy of an image, unless it is the last."""
    kept = find_image(job, id)
    if kept and kept.hosts != (host,):
        fewer = replace(kept, hosts=tuple(name for name in kept.hosts if name != host))
        keep_only(core, job, tuple(fewer if old is kept else old for old in job.images))


def copy(core: Core, job: Job, kept: KeptImage, target: str) -> None:
    if (kept.image.id, target) not in core.copies:
        source = (holders(core, job, kept) or kept.hosts)[0]
        user = core.copies[kept.image.id, target] = core.state.submissions[job.number].user
        suspect_strays(core, link_to(core, user, target))
        sync = not is_passing(core, job, kept)
        core.instructions.append(CopyImage(user, kept.image, source, target, sync))


def back_up(core: Core, job: Job) -> bool:
    """Have the newest image copied to a second host. False if there is none, or no need."""
    kept = job.images[-1]
    if len(kept.hosts) > 1:
        return False
    if any(id == kept.image.id for id, _ in core.copies):
        return True
    lost = core.unreachable.get(core.state.submissions[job.number].user, ())
    others = [
        host
        for host in core.hosts.rows
        if host.up
        and host.sample.owner != "claimed"
        and host.sample.disk_free_mib > 2 * kept.image.size_mib
        and host.name not in (*kept.hosts, *lost)
    ]
    if others:
        # Best where the job may go on, and then where there is room.
        best = max(others, key=lambda h: (h.sample.owner == "absent", h.sample.disk_free_mib))
        copy(core, job, kept, best.name)
    return bool(others)
