"""Only its user, or an admin, may change a job."""

from maxrm.model.errors import NotAllowed, Refused
from maxrm.model.jobs import split_id
from maxrm.scheduler.core.context import Core
from maxrm.scheduler.core.jobs import Job, Submission


def check_may_change(core: Core, user: str, submission: Submission) -> None:
    if submission.user != user and not core.is_admin(user):
        raise NotAllowed(f"job {submission.number} belongs to {submission.user}")


def check_admin(core: Core, user: str) -> None:
    if not core.is_admin(user):
        raise NotAllowed(f"only an admin of the pool may do that; ask {core.account}")


def own_submission(core: Core, user: str, id: str) -> Submission:
    submission = core.state.submissions.get(split_id(id)[0])
    if submission is None:
        raise Refused(f"job {id} has ended")
    check_may_change(core, user, submission)
    return submission


def own_job(core: Core, user: str, id: str) -> Job:
    submission, task = own_submission(core, user, id), split_id(id)[1]
    if submission.is_array and task is None:
        example = next(iter(submission.jobs.values())).id
        raise Refused(f"job {id} is an array; name one of its tasks, such as {example}")
    if task not in submission.jobs:
        raise Refused(f"job {id} has ended")
    return submission.jobs[task]
