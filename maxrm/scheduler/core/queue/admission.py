"""Checks a job against the pool's rules and hosts, and fills in its queue and account."""

from msgspec.structs import replace

from maxrm.model.errors import InvalidInput, NotAllowed, NotFound, Refused
from maxrm.model.spec import JobSpec
from maxrm.model.spec_checks import check_spec
from maxrm.model.units import format_duration
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.placement.refusals import find_host, refuse_impossible
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.reservations.book import check_may_use
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.leader import LeaderState


def admit(core: LeaderState, user: str, spec: JobSpec) -> tuple[Submission, Demand]:
    """Return the job as it would be stored, without recording it. Raises if it could never run."""
    check_spec(spec)
    if not (spec.folder or "").startswith("/"):
        raise InvalidInput("the job's folder must be an absolute path", "folder")
    spec = replace(
        spec,
        host=spec.host and find_host(core.hosts, spec.host).name,
        exclude=tuple(find_host(core.hosts, name).name for name in dict.fromkeys(spec.exclude)),
        tasks=spec.tasks or tuple(range(1, len(spec.lines) + 1)),
        gpus=spec.gpus or int(bool(spec.gpu_memory_mib)),
        account=_account(core, user, spec.account),
    )
    spec = _in_queue(core, user, _with_known_resources(core, spec))
    hard = core.config.limits_of(user).hard_cpus
    if hard is not None and spec.total_cpus > hard:
        raise Refused(f"the job could never run: {user} may use {hard} CPUs at once")
    number = core.state.ledger.next_number
    draft = Submission(number, user, spec, "", None, core.now.wall, bool(spec.tasks), {}, {})
    demand = demand_of(core, draft, Job(number, None, None, "queued"))
    if spec.cluster and spec.host_count > 1:
        raise InvalidInput("ask a cluster for its nodes in the script, with #SBATCH -N", "nodes")
    if spec.cluster:
        _check_known("cluster", spec.cluster, [cluster.name for cluster in core.config.clusters])
    elif not (spec.overflow and core.config.clusters and spec.host_count == 1):
        refuse_impossible(demand, core.hosts)
    check_may_use(core, demand)
    return draft, demand


def without_removed_names(core: LeaderState, spec: JobSpec) -> JobSpec:
    """An earlier job's spec, without the hosts, queue and account that the pool has lost."""
    groups = [group.name for group in core.config.groups]
    return replace(
        spec,
        exclude=tuple(name for name in spec.exclude if name in core.hosts.by_name),
        queue=core.queue(spec.queue).name or None,
        account=spec.account if not groups or spec.account in groups else None,
    )


def _check_known(what: str, name: str, names: list[str]) -> None:
    if name not in names:
        raise NotFound(f"the pool has no {what} {name!r}; it has {', '.join(names) or 'none'}")


def _with_known_resources(core: LeaderState, spec: JobSpec) -> JobSpec:
    if not spec.uses:
        return spec
    uses, counts = {name.lower(): n for name, n in spec.uses.items()}, core.config.resources
    for name, wanted in uses.items():
        _check_known("counted resource", name, list(counts))
        if wanted > counts[name]:
            raise Refused(f"the job could never run: the pool has {counts[name]} of {name} (--use)")
    return replace(spec, uses=uses)


def _account(core: LeaderState, user: str, wanted: str | None) -> str | None:
    """The account to charge. In a pool with no groups, it is only a label for `usage`."""
    if not core.config.groups:
        return wanted
    own = [group.name for group in core.config.groups_of(user)]
    if wanted is None:
        return own[0] if own else None
    _check_known("account", wanted, [group.name for group in core.config.groups])
    if wanted not in own and not core.is_admin(user):
        raise NotAllowed(f"{user} may not charge account {wanted}")
    return wanted


def _in_queue(core: LeaderState, user: str, spec: JobSpec) -> JobSpec:
    queues = core.config.queues
    if spec.queue:
        _check_known("queue", spec.queue, [queue.name for queue in queues])
    if not queues:
        return spec
    allowed = [queue for queue in queues if not queue.users or core.is_among(user, queue.users)]
    plain = [queue for queue in allowed if not queue.urgent] or allowed or queues
    queue = core.queue(spec.queue) if spec.queue else plain[0]
    if queue not in allowed:
        raise NotAllowed(f"{user} may not use queue {queue.name}")
    if queue.max_time_s and (spec.time_limit_s or 0) > queue.max_time_s:
        raise Refused(f"queue {queue.name} allows {format_duration(queue.max_time_s)} (--time)")
    for most in (queue.max_cpus, queue.max_user_cpus):
        if most is not None and spec.total_cpus > most:
            raise Refused(f"the job could never run: queue {queue.name} allows {most} CPUs")
    return replace(spec, queue=queue.name, time_limit_s=spec.time_limit_s or queue.max_time_s)
