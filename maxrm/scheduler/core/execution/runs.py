"""Gives an attempt its host, counts its resources there, and orders the host to start it."""

from msgspec.structs import replace

from maxrm.model import cpus
from maxrm.model.jobs import Attempt, Placement
from maxrm.model.tasks import cpu_baselines, expansion, inheritance
from maxrm.model.tasks.substitution import TooLarge
from maxrm.scheduler.core.execution import images
from maxrm.scheduler.core.execution.links import closed_times, connect, extend_lease, link_to, send
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.placement import image_choice
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.scheduler.core.state.records import AttemptPlaced
from maxrm.wire.messages.launcher import Reported
from maxrm.wire.messages.orders import AttemptEnded, ClusterAsk, Launch, StartAttempt

_CHECKPOINT_EVERY_S = 3600.0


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
    return len(core.hosts) > 1 and spec.restart and not spec.host and not spec.interactive


def start(
    core: LeaderState, job: Job, demand: Demand, host: Host, placement: Placement | None
) -> None:
    submission, spec = core.state.submissions[job.number], demand.spec
    saved_s = image_choice.best_image(core, job).image.ran_s if job.images else job.saved_s
    gpus = tuple(sorted(host.free_gpus(spec.gpu_memory_mib or 0)[: spec.gpus])) if spec.gpus else ()
    attempt = new_attempt(job, demand, host, placement)
    wanted = spec.cpu_baseline or (core.config.cpu_baseline if attempt.movable else cpus.NATIVE)
    if not attempt.restored and cpus.meets(host.facts.cpu_flags, wanted):
        attempt.cpu_baseline = wanted  # a host below it has nothing to hide
    leased = could_start_elsewhere(core, submission)
    core.record(AttemptPlaced(job.id, attempt, leased, gpus, saved_s))
    core.use.last_start[submission.user] = core.now.wall
    advance(core, track(core, job, demand))


def track(core: LeaderState, job: Job, demand: Demand) -> Run:
    """Create the Run for the present attempt of a placed job."""
    run = core.runs[job.id] = occupy(core, job, job.attempts[-1], demand)
    run.predumped = job.last_attempt > run.attempt.number  # under an earlier leader
    if run.attempt.restored:
        # The journal has the run time that it resumes from. Any image of that point will do.
        alike = [k for k in job.images if k.image.ran_s == job.saved_s and k.state != "expected"]
        run.image = max(
            alike[::-1], key=lambda k: bool(image_choice.holders(core, job, k)), default=None
        )
    return run


def occupy(core: LeaderState, job: Job, attempt: Attempt, demand: Demand) -> Run:
    """Create a Run, and count its resources against its host."""
    submission = core.state.submissions[job.number]
    run = Run(
        job,
        submission,
        attempt,
        link_to(core, submission.user, attempt.host),
        since=attempt.started_at or core.now.wall,
        expected_run_s=demand.expected_run_s / attempt.speed,
        cpus=attempt.cpus,
        memory_mib=demand.expected_memory_mib,
        gpus=job.gpus,
    )
    run.link.runs[run.key] = core.runs_on.setdefault(attempt.host, {})[run.key] = run
    count(core, run, +1)
    return run


def vacate(core: LeaderState, run: Run) -> None:
    del run.link.runs[run.key], core.runs_on[run.link.host][run.key]
    count(core, run, -1)
    core.dirty = True


def count(core: LeaderState, run: Run, sign: int) -> None:
    """Add an attempt to what is in use, or take it away."""
    core.use.change(run.submission, run.since, sign * run.cpus)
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
    if link.clock is None:
        connect(core, link)
        return
    kept = run.image and (images.find_image(job, run.image.image.id) or run.image)
    if kept and link.host not in kept.hosts and not run.ordered:
        images.copy(core, job, kept, link.host, failed=run.failed_sources)
        return
    try:
        expansion.check_task(run.submission.spec, run.submission.identity(job))
        launch = _launch(core, run)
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


def _launch(core: LeaderState, run: Run) -> Launch:
    job, submission, blobs = run.job, run.submission, core.state.ledger.blobs
    spec, who = submission.spec, submission.identity(job)
    host = core.hosts.by_name.get(run.link.host)
    paths = expansion.paths_of(spec, who)
    stage_in, stage_out = expansion.staging_of(spec, who)
    restarts = sum(attempt.started_at is not None for attempt in job.attempts)
    every_s = _CHECKPOINT_EVERY_S if spec.checkpoint_every_s is None else spec.checkpoint_every_s
    can_checkpoint = run.attempt.movable or (spec.checkpoint_signal and spec.checkpoint_every_s)
    environment, shared_logs = blobs[submission.environment], expansion.shared_logs(spec, who)
    all_cpus = spec.all_cpus or not core.config.confine_cpus
    defaults = expansion.default_variables(spec) | cpu_baselines.baseline_defaults(job.cpu_baseline)
    variables = expansion.variables_of(spec, who, run.link.host, restarts)
    variables |= cpu_baselines.joined_tunables(job.cpu_baseline, environment, variables)
    if host and not all_cpus:
        defaults |= expansion.UNBOUND_RANKS
    return Launch(
        command=expansion.command_of(spec, who),
        script=blobs[submission.script] if submission.script else None,
        dialect=spec.dialect,
        defaults=inheritance.with_defaults_variable(defaults, environment),
        environment=environment,
        variables=variables,
        folder=expansion.folder_of(spec, who),
        umask=0o022 if spec.umask is None else spec.umask,
        input=paths.input,
        output=paths.output,
        error=paths.error,
        append=spec.append or (job.saved_s > 0 and not run.image) or bool(shared_logs and not host),
        interactive=spec.interactive and replace(spec.interactive, detached=job.detachable),
        name=spec.name or "",
        cpus=run.attempt.cpus,
        memory_mib=spec.memory_mib,
        gpus=run.gpus if host and host.facts.gpus else None,
        time_limit_s=spec.time_limit_s,
        ran_s=run.image.image.ran_s if run.image else job.saved_s,
        guest=host is not None and not host.config.dedicated,
        pool_account=core.account,
        movable=run.attempt.movable,
        restart=spec.restart,
        leased=job.leased,
        checkpoint_every_s=every_s if every_s and can_checkpoint and not spec.interactive else None,
        checkpoint_signal=spec.checkpoint_signal,
        checkpoint_exit_code=spec.checkpoint_exit_code,
        image_cap_mib=core.config.image_cap_mib,
        spool=spec.spool,
        stage_in=stage_in,
        stage_out=stage_out,
        cluster=None if host else _cluster_ask(core, submission),
        serial=job.serial,
        all_cpus=all_cpus,
        ulimits=spec.ulimits or {},
        script_path=spec.script_path,
        shared_logs=shared_logs,
        old_logs=spec.old_logs,
        cpu_baseline=job.cpu_baseline,
        idle_limit_s=(core.config.detached_idle_s or None) if spec.interactive else None,
    )


def _cluster_ask(core: LeaderState, submission: Submission) -> ClusterAsk:
    """What to ask of a cluster. With groups, or after overflow, the account is not passed on."""
    spec = submission.spec
    account = spec.account if spec.cluster and not core.config.groups else None
    return ClusterAsk(named=bool(spec.cluster), gpus=spec.gpus, features=spec.tags, account=account)
