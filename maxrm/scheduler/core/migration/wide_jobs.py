"""Decides when a job with several hosts gives them all up, for one host's owner or admin."""

from maxrm.scheduler.core.events import Ticked
from maxrm.scheduler.core.execution import members
from maxrm.scheduler.core.execution.preemption import evict
from maxrm.scheduler.core.migration.migration_policy import STARTING_S
from maxrm.scheduler.core.state.leader import LeaderState, Run


def review_wide_jobs(core: LeaderState, _: Ticked) -> None:
    if not core.due("wide jobs", 0.5):
        return
    for run in [run for run in core.runs.values() if run.members]:
        members.pause_or_resume(core, run)
        for member in run.members:
            if not (run.job.cancelling or member.ended) and (why := _reason_to_leave(core, member)):
                evict(core, member, why)


def _reason_to_leave(core: LeaderState, run: Run) -> str:
    """A job that may not start again waits, until an owner's claim ends it."""
    spec, host = run.submission.spec, core.hosts.by_name.get(run.link.host)
    frozen_s = core.now.steady - run.unwelcome_since if run.frozen else -1.0
    if run.job.phase == "starting":
        return run.frozen_because() if frozen_s >= STARTING_S else ""
    if host is None or not spec.restart or spec.interactive:
        return ""
    if host.drained is not None and run.saves_itself:
        return f"{host.name} is drained"
    is_over = run.frozen == "owner" and frozen_s >= core.config.owner.grace_s
    return run.frozen_because() if is_over else ""
