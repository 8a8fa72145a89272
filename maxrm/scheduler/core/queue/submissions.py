"""Handles the submission of new jobs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b

from msgspec.structs import replace

from maxrm.model.errors import InvalidInput, Refused
from maxrm.model.jobs import Submitted
from maxrm.model.programs import SENDMAIL
from maxrm.model.spec import JobSpec
from maxrm.model.units import format_size
from maxrm.scheduler.core.accounting.limits import limit_reached
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.execution.interactive import plan_start
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.selection import filter_hosts
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.queue.admission import admit
from maxrm.scheduler.core.state.jobs import WAITING, Need, Submission, not_completed
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.quota import text_bytes
from maxrm.scheduler.core.state.records import (
    BlobStored,
    JobDetached,
    JobSubmitted,
    WaitingJobsChanged,
)
from maxrm.wire.rpc.requests import SubmitJob

MOST_UNFINISHED = 1_000_000
_GUARANTEED_JOBS = 1_000  # jobs of each user, so that nobody can shut the others out


@dataclass(slots=True)
class _Warned:
    users: set[str] = field(default_factory=set)  # who were told that their jobs cannot move


def submit_job(core: LeaderState, asked: Asked[SubmitJob]) -> Submitted:
    return submit(core, asked.user, asked.request.spec, asked.ended)


def submit(core: LeaderState, user: str, spec: JobSpec, ended: Mapping[str, bool]) -> Submitted:
    """Record a job, or raise and record nothing. `ended` is as in Asked."""
    draft, demand = admit(core, user, spec)
    spec = draft.spec
    _check_room(core, user, len(spec.tasks) or 1)
    failed_tasks = _await_dependencies(core, draft, ended)
    if spec.interactive and (reason := limit_reached(core, draft)):
        raise Refused(f"it cannot start now: {reason}")
    start = plan_start(core, demand) if spec.interactive else None

    variables = "\0".join([f"{key}={value}" for key, value in (spec.environment or {}).items()])
    try:
        environment = variables.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise InvalidInput("the environment holds text that has no bytes", "env") from None
    kept = replace(spec, environment=None, script=None)
    blobs = {_hash(data): len(data) for data in (environment, spec.script) if data}
    new_bytes = sum(n for h, n in blobs.items() if not core.state.stored_bytes.has_blob(user, h))
    check_quota(core, user, new_bytes + text_bytes(replace(kept, tasks=(), lines=()), spec.lines))
    core.record(
        JobSubmitted(
            draft.number,
            user,
            kept,
            _store(core, environment),
            None if spec.script is None else _store(core, spec.script),
            core.now.wall,
            gated=bool(draft.awaited()) or (spec.start_at or 0) > core.now.wall,
            waits_for=draft.waits_for,
        )
    )
    if draft.doomed:
        # Not refused, or a script would depend on whether the other job had ended just before.
        core.record(
            WaitingJobsChanged(draft.number, WAITING, "cancelled", draft.doomed, core.now.wall)
        )
        return Submitted(str(draft.number), (f"it is cancelled at once: {draft.doomed}",))
    for task, id in failed_tasks.items():
        core.record(
            WaitingJobsChanged(
                draft.number, WAITING, "cancelled", not_completed(id), core.now.wall, task
            )
        )
    core.dirty = True
    if spec.interactive and spec.interactive.detached:
        core.record(JobDetached(str(draft.number)))
    if start:
        start(core.state.job(str(draft.number)))
    return Submitted(str(draft.number), _warnings(core, demand))


def check_quota(core: LeaderState, user: str, more_bytes: int) -> None:
    """Raise Refused if the user's unfinished jobs may not take this much more room."""
    most_mib, used = (
        core.config.limits_of(user).max_environments_mib,
        core.state.stored_bytes.of(user),
    )
    if more_bytes > 0 and used + more_bytes > most_mib * 2**20:
        raise Refused(
            f"the environments, scripts and other text of {user}'s unfinished jobs may take "
            f"{format_size(most_mib)}, and this would make it more; wait for some to end, or "
            "submit from one environment, which is stored once"
        )


def _hash(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def _store(core: LeaderState, data: bytes) -> str:
    hash = _hash(data)
    if hash not in core.state.ledger.blobs:
        core.record(BlobStored(hash, data))
    return hash


def _check_room(core: LeaderState, user: str, more: int) -> None:
    unfinished, most = core.state.unfinished, core.config.limits_of(user).max_jobs
    if most is not None and unfinished[user] + more > most:
        raise Refused(f"{user} may have {most} unfinished jobs, and has {unfinished[user]}")
    if unfinished.total() + more > MOST_UNFINISHED and unfinished[user] + more > _GUARANTEED_JOBS:
        raise Refused(f"the pool holds at most {MOST_UNFINISHED} unfinished jobs; try again later")


def _await_dependencies(
    core: LeaderState, draft: Submission, ended: Mapping[str, bool]
) -> dict[int | None, str]:
    """Returns the tasks whose corresponding task has failed already, each with the id of that."""
    spec = draft.spec
    if both := set(spec.after) & set(spec.after_failure):
        raise InvalidInput(f"job {min(both)} cannot both complete and fail", "after")
    if spec.after_either and spec.after_each:
        raise InvalidInput("a dependency of each task cannot be one of several choices", "after")
    needs: tuple[tuple[Need, Iterable[str]], ...] = (
        ("started", spec.after_start),
        ("ended", _namesakes(core, draft) if spec.after_namesakes else ()),
        ("ended", spec.after_any),
        ("completed", spec.after),
        ("failed", spec.after_failure),
    )
    draft.waits_for = {id: need for need, ids in needs for id in ids}
    for id, need in list(draft.waits_for.items()):
        if id in ended or (need == "started" and _has_started(core, id)):
            draft.resolve_dependency(id, ended.get(id, False))
    pairs = [(task, f"{array}.{task}") for array in spec.after_each for task in spec.tasks]
    draft.waits_for |= {id: "corresponds" for _, id in pairs if id not in ended}
    return {task: id for task, id in pairs if ended.get(id) is False}


def _namesakes(core: LeaderState, draft: Submission) -> list[str]:
    own = draft.user, draft.spec.name
    return [
        str(n) for n, each in core.state.submissions.items() if (each.user, each.spec.name) == own
    ]


def _has_started(core: LeaderState, id: str) -> bool:
    if job := core.state.find(id):
        return any(attempt.started_at for attempt in job.attempts)
    return core.state.submissions[int(id)].has_started()


def _warnings(core: LeaderState, demand: Demand) -> tuple[str, ...]:
    spec, hosts = demand.spec, core.hosts
    warnings = []
    if spec.deadline and spec.deadline < max(demand.now, spec.start_at or 0):
        warnings.append("its deadline is before it can start")
    master = hosts.by_name.get(core.state.ledger.master)
    if spec.mail and master and master.facts.has_sendmail is False:
        warnings.append(f"{master.name} sends the pool's mail, but {SENDMAIL.absence}")
    if demand.movable and not spec.cluster and not hosts.can_checkpoint.all():
        rows = filter_hosts(demand, hosts, constraints.LASTING).nonzero()[0]
        warned = core.memory(_Warned).users
        first_time = demand.user not in warned
        unable = hosts.probed[rows].any() and not hosts.can_checkpoint[rows].any()
        if unable and (first_time or spec.movable):
            warned.add(demand.user)
            problem = hosts.rows[rows[hosts.probed[rows]][0]].facts.checkpoint_problem
            warnings.append(
                f"no host can checkpoint this job ({problem}), so it is suspended in place while "
                "an owner is there; 'maxrm doctor' gives the remedy"
            )
    return tuple(warnings)
