"""Which of its checkpoint images a job resumes from, and how long it waits for a better one."""

import math

from maxrm.scheduler.core.state.jobs import Job, KeptImage
from maxrm.scheduler.core.state.leader import LeaderState


def holders(core: LeaderState, job: Job, kept: KeptImage) -> list[str]:
    """The hosts that have a copy and can be reached."""
    if kept.state == "expected":
        return []
    hosts, lost = core.hosts.by_name, core.runners.unreachable.get(core.state.user_of(job), ())
    return [name for name in kept.hosts if name in hosts and hosts[name].up and name not in lost]


def newest_reachable(core: LeaderState, job: Job) -> KeptImage | None:
    """The job's newest image that has a copy within reach."""
    return next((kept for kept in job.images[::-1] if holders(core, job, kept)), None)


def best_image(core: LeaderState, job: Job) -> KeptImage:
    """The image that the job is to resume from. If that one has no holders, the job waits."""
    fallback = newest_reachable(core, job)
    for kept in job.images[::-1]:
        if kept is fallback or wait_left_s(core, job, kept, fallback) > 0:
            return kept
    return job.images[-1]


def wait_left_s(core: LeaderState, job: Job, kept: KeptImage, fallback: KeptImage | None) -> float:
    """How much longer to wait for an image that is out of reach, instead of using `fallback`.

    Nobody knows when a host will be back, so the job waits for as long as the work at stake
    would take to do again. That never costs more than twice the better choice. A start from the
    beginning also empties the job's output, so it needs hosts that have been down for a lease.
    """
    hosts = [host for name in kept.hosts if (host := core.hosts.by_name.get(name))]
    spec = core.state.submissions[job.number].spec
    if is_being_copied(core, kept):
        return math.inf
    if fallback:
        at_stake_s = kept.image.ran_s - fallback.image.ran_s
    elif spec.restart and not spec.interactive and not any(host.up for host in hosts):
        at_stake_s = max(kept.image.ran_s, core.config.lease_s)
    else:
        return math.inf
    last_seen = -math.inf
    for host in hosts:
        link = core.runners.links.get((core.state.user_of(job), host.name))
        is_cut_off = host.up and link and link.failures
        last_seen = max(last_seen, link.failing_since if link and is_cut_off else host.silent_since)
    return last_seen + at_stake_s - core.now.steady


def is_being_copied(core: LeaderState, kept: KeptImage) -> bool:
    return any(id == kept.image.id for id, _ in core.migration.copies)
