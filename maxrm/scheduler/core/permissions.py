"""Who may change a job.

Its user may change anything. An admin may change when and where it runs and what it is given, but
never what it runs or writes, because the job acts with its user's rights.
"""

from collections.abc import Collection

from maxrm.model.errors import NotAllowed, Refused
from maxrm.model.jobs import split_id
from maxrm.model.spec import JobSpec
from maxrm.model.tasks import expansion
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.leader import LeaderState

# Only the job's user may change a field that is not listed here, so a new field is safe by default.
_SCHEDULING = {
    "priority", "max_running", "deadline", "estimate_s", "time_limit_s", "start_at", "queue",
    "cpus", "memory_mib", "gpus", "gpu_memory_mib", "os", "arch", "min_speed", "host", "exclude",
}  # fmt: skip
_FILES = {"output", "error", "input", "env", "folder"}


def check_may_change(core: LeaderState, user: str, submission: Submission) -> None:
    if submission.user != user and not core.is_admin(user):
        raise NotAllowed(f"job {submission.number} belongs to {submission.user}")


def check_admin(core: LeaderState, user: str) -> None:
    if not core.is_admin(user):
        raise NotAllowed(f"only an admin of the pool may do that; ask {core.account}")


def own_submission(core: LeaderState, user: str, id: str) -> Submission:
    submission = core.state.submissions.get(split_id(id)[0])
    if submission is None:
        raise Refused(f"job {id} has ended")
    check_may_change(core, user, submission)
    return submission


def own_job(core: LeaderState, user: str, id: str) -> Job:
    submission, task = own_submission(core, user, id), split_id(id)[1]
    if submission.is_array and task is None:
        example = next(iter(submission.jobs.values())).id
        raise Refused(f"job {id} is an array; name one of its tasks, such as {example}")
    if task not in submission.jobs:
        raise Refused(f"job {id} has ended")
    return submission.jobs[task]


def check_admin_may_edit(
    core: LeaderState, submission: Submission, fields: Collection[str]
) -> None:
    """Raise NotAllowed unless an admin may set these fields of another user's job."""
    spec, allowed = submission.spec, set(_SCHEDULING)
    # Free text must not reach the job. Slurm and PBS jobs get these fields as variables, from
    # which scripts build file names, and a cluster gets them as options.
    may_leave = bool(spec.cluster or spec.overflow)
    if not may_leave:
        allowed.add("tags")
    if not may_leave and spec.dialect not in ("slurm", "pbs"):
        allowed |= {"name", "account", "reservation"}
    if core.config.groups:  # then an account is one of the pool file's names
        allowed.add("account")
    for field in fields:
        if field not in allowed:
            what = "files and variables" if field in _FILES else field.removesuffix("_s")
            raise NotAllowed(
                f"only {submission.user} may change their job's {what.replace('_', ' ')}, since "
                "that can decide what the job runs or writes"
            )


def check_same_files(submission: Submission, edited: JobSpec) -> None:
    """Raise NotAllowed if an admin's edit changes a path, as a queue does in `$PBS_QUEUE.log`."""
    # An edit changes the same fields for all tasks, so one task shows whether a path uses them.
    who = submission.identity(next(iter(submission.jobs.values())))
    if expansion.paths_of(edited, who) != expansion.paths_of(submission.spec, who):
        raise NotAllowed(
            f"that would change the names of the files of job {submission.number}, which only "
            f"{submission.user} may do"
        )


def may_see_pattern(core: LeaderState, user: str, host: str) -> bool:
    """Whether the user may learn when the host's owner is usually there."""
    found = core.hosts.by_name.get(host)
    is_theirs = found is not None and found.config.owner == user
    return is_theirs or core.config.owner.open_patterns or core.is_admin(user)
