"""Gives an attempt its host, counts its resources there, and orders the host to start it."""

from maxrm.model import cpus
from maxrm.model.jobs import Attempt, Placement
from maxrm.model.spec import JobSpec
from maxrm.model.tasks import expansion
from maxrm.model.tasks.substitution import TooLarge
from maxrm.scheduler.core.execution import images
from maxrm.scheduler.core.execution.launches import launch_of
from maxrm.scheduler.core.execution.links import closed_times, connect, extend_lease, link_to, send
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.placement import image_choice
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.scheduler.core.state.records import AttemptPlaced
from maxrm.wire.messages.launcher import Reported
from maxrm.wire.messages.orders import AttemptEnded, StartAttempt


def new_attempt(job: Job, demand: Demand, host: Host, placement: Placement | None) -> Attempt:
    return Attempt(
        number=job.last_attempt + 1,
        host=host.name,
        movable=demand.movable and host.facts.checkpoint_problem is None,
        restored=bool(job.images),
        speed=host.facts.speed,
        placement=placement,
        cpus=demand.spec.cpus,
    )


def could_start_elsewhere(core: LeaderState, submission: Submission) -> bool:
    """Whether the job may be started again without proof that its attempt is dead."""
    spec = submission.spec
    if spec.host_count > 1:  # its other members must not wait for ever for one that is lost
        return True
    return len(core.hosts) > 1 and spec.restart and not spec.host and not spec.interactive


def start(
    core: LeaderState, job: Job, demand: Demand, host: Host, placement: Placement | None
) -> None:
    submission, spec = core.state.submissions[job.number], demand.spec
    saved_s = image_choice.best_image(core, job).image.ran_s if job.images else job.saved_s
    scores = placement.best[1 : spec.host_count] if placement else ()
    others = [core.hosts.by_name[score.host] for score in scores]
    attempt = new_attempt(job, demand, host, placement)
    if others:
        attempt.other_hosts = tuple(other.name for other in others)
        attempt.speed = min(each.facts.speed for each in (host, *others))
    gpus, *other_gpus = (_choose_gpus(each, spec) for each in (host, *others))
    wanted = spec.cpu_baseline or (core.config.cpu_baseline if attempt.movable else cpus.NATIVE)
    if not attempt.restored and cpus.meets(host.facts.cpu_flags, wanted):
        attempt.cpu_baseline = wanted  # a host below it has nothing to hide
    leased = could_start_elsewhere(core, submission)
    core.record(AttemptPlaced(job.id, attempt, leased, gpus, saved_s, tuple(other_gpus)))
    core.use.last_start[submission.user] = core.now.wall
    advance(core, track(core, job, demand))


def _choose_gpus(host: Host, spec: JobSpec) -> tuple[int, ...]:
    return tuple(sorted(host.free_gpus(spec.gpu_memory_mib or 0)[: spec.gpus])) if spec.gpus else ()


def track(core: LeaderState, job: Job, demand: Demand) -> Run:
    """Create the Run for the present attempt of a placed job."""
    run = core.runs[job.id] = occupy(core, job, job.attempts[-1], demand)
    if run.attempt.other_hosts:
        places = range(1, len(run.attempt.hosts))
        run.members = [run, *(occupy(core, job, run.attempt, demand, at) for at in places)]
        for member in run.members:
            member.members = run.members
    run.predumped = job.last_attempt > run.attempt.number  # under an earlier leader
    if run.attempt.restored:
        # The journal has the run time that it resumes from. Any image of that point will do.
        alike = [k for k in job.images if k.image.ran_s == job.saved_s and k.state != "expected"]
        run.image = max(
            alike[::-1], key=lambda k: bool(image_choice.holders(core, job, k)), default=None
        )
    return run


def occupy(core: LeaderState, job: Job, attempt: Attempt, demand: Demand, place: int = 0) -> Run:
    """Create a Run on the attempt's host at this place, and count its resources there."""
    submission, name = core.state.submissions[job.number], attempt.hosts[place]
    whole_host = core.hosts.by_name.get(name) if submission.spec.exclusive else None
    run = Run(
        job,
        submission,
        attempt,
        link_to(core, submission.user, name),
        since=attempt.started_at or core.now.wall,
        expected_run_s=demand.expected_run_s / attempt.speed,
        cpus=max(attempt.cpus, whole_host.facts.cpus if whole_host else 0),
        memory_mib=demand.expected_memory_mib,
        gpus=job.other_gpus[place - 1] if place else job.gpus,
    )
    run.link.runs[run.key] = core.runs_on.setdefault(name, {})[run.key] = run
    count(core, run, +1)
    return run


def vacate(core: LeaderState, run: Run) -> None:
    del run.link.runs[run.key], core.runs_on[run.link.host][run.key]
    count(core, run, -1)
    core.dirty = True


def count(core: LeaderState, run: Run, sign: int) -> None:
    """Add an attempt to what is in use, or take it away."""
    core.use.change(run.submission, run.since, sign * run.cpus)
    if uses := run.submission.spec.uses:
        core.use.change_resources(run.job.id, uses, sign)
    if host := core.hosts.by_name.get(run.link.host):
        host.jobs += sign
        host.cpus_in_use += sign * run.cpus
        host.memory_in_use_mib += sign * run.memory_mib
        (host.gpus_in_use.update if sign > 0 else host.gpus_in_use.difference_update)(run.gpus)
        if not (spec := run.submission.spec).interactive:
            core.hosts.batch_cpus[spec.queue][host.row] += sign * run.cpus
        core.hosts.refresh(host)
        core.changed_hosts.add(host.name)


def advance(core: LeaderState, run: Run, *, paused: bool = False) -> None:
    """Take the next step towards a start: open the link, copy the image, or send the order."""
    link, job = run.link, run.job
    unready = [each for each in run.members[1:] if not each.has_begun] if run.first is run else []
    for member in unready:
        if not (member.ordered or member.ended):
            advance(core, member)
    if link.clock is None or unready:
        connect(core, link)
        return
    kept = run.image and (images.find_image(job, run.image.image.id) or run.image)
    if kept and link.host not in kept.hosts and not run.ordered:
        images.copy(core, job, kept, link.host, failed=run.failed_sources)
        return
    try:
        expansion.check_task(run.submission.spec, run.submission.identity(job))
        launch = launch_of(core, run)
    except TooLarge as error:
        # An earlier release accepted this job. End it as if its host had reported the error.
        ended = AttemptEnded(*run.key, "bad_output", detail=str(error))
        core.handle(Reported(link.user, link.host, ended))
        return
    run.sent = run.ordered = True
    extend_lease(core, link, core.config.lease_s)
    order = StartAttempt(
        *run.key,
        launch,
        link.clock,
        core.config.lease_s,
        closed_times(core, link.host),
        kept.image if kept else None,
        paused,
    )
    send(core, link, order)
