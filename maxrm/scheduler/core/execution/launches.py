"""Builds the Launch, which tells a host all that it needs to run one attempt."""

from msgspec.structs import replace

from maxrm.model.platforms import DEV_NULL
from maxrm.model.tasks import cpu_baselines, dialects, expansion, inheritance
from maxrm.scheduler.core.execution import members
from maxrm.scheduler.core.state.jobs import Submission
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.wire.messages.orders import ClusterAsk, Launch

_CHECKPOINT_EVERY_S = 3600.0


def launch_of(core: LeaderState, run: Run) -> Launch:
    launch = _of_first_host(core, run)
    if run.first is run:
        return launch
    return replace(
        launch,
        command=members.waiting_command(launch.checkpoint_signal),
        script=None,
        script_path=None,
        input=None,
        output=DEV_NULL,
        error=DEV_NULL,
        shared_logs=(),
        interactive=None,
        idle_limit_s=None,
        time_limit_s=None,
        time_notice=None,
        checkpoint_every_s=None,
        checkpoint_exit_code=None,
    )


def _of_first_host(core: LeaderState, run: Run) -> Launch:
    job, submission, blobs = run.job, run.submission, core.state.ledger.blobs
    spec, who = submission.spec, submission.identity(job)
    host = core.hosts.by_name.get(run.link.host)
    paths = expansion.paths_of(spec, who)
    stage_in, stage_out = expansion.staging_of(spec, who)
    restarts = sum(attempt.started_at is not None for attempt in job.attempts)
    every_s = _CHECKPOINT_EVERY_S if spec.checkpoint_every_s is None else spec.checkpoint_every_s
    can_checkpoint = run.attempt.movable or (spec.checkpoint_signal and spec.checkpoint_every_s)
    environment, shared_logs = blobs[submission.environment], expansion.shared_logs(spec, who)
    all_cpus = spec.all_cpus or spec.exclusive or not core.config.confine_cpus
    defaults = expansion.default_variables(spec) | cpu_baselines.baseline_defaults(job.cpu_baseline)
    variables = expansion.variables_of(spec, who, run.link.host, restarts, run.attempt.hosts)
    if spec.nodes or spec.dialect == "slurm":  # for its steps, and for Slurm's commands
        defaults["MAXRM_POOL"] = core.config.name
        variables["MAXRM_ATTEMPT"] = str(run.attempt.number)
    if spec.exclusive:
        whole = (name for name in ("MAXRM_CPUS", "SLURM_CPUS_ON_NODE") if name in variables)
        variables |= dict.fromkeys(whole, str(run.cpus))
        if spec.dialect == "slurm":
            counts = (each.cpus for each in run.on_each_host)
            variables["SLURM_JOB_CPUS_PER_NODE"] = dialects.slurm_counts(counts)
    slots = [spec.cpus] * spec.host_count
    if spec.dialect == "slurm":
        slots = dialects.tasks_by_host(spec)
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
        hosts=run.attempt.hosts if spec.nodes else (),
        slots=tuple(slots) if spec.nodes else (),
        time_notice=spec.time_notice,
        log_mode=spec.log_mode,
    )


def _cluster_ask(core: LeaderState, submission: Submission) -> ClusterAsk:
    """What to ask of a cluster. With groups, or after overflow, the account is not passed on."""
    spec = submission.spec
    account = spec.account if spec.cluster and not core.config.groups else None
    return ClusterAsk(named=bool(spec.cluster), gpus=spec.gpus, features=spec.tags, account=account)
