"""Finds jobs by the ids and ranges that users give, in the live state and in the history."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from maxrm.model.errors import InvalidInput, NotAllowed, NotFound
from maxrm.model.jobs import job_id, split_id
from maxrm.model.spec import JobSpec
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.core.state.jobs import Job, Submission

MAX_SELECTED = 250_000


def find_submission(context: RequestContext, number: int) -> Submission | None:
    state, history = context.core.state, context.replica.history
    if found := state.submissions.get(number):
        return found
    history.collect(state)
    return history.submission(number)


def find_job(context: RequestContext, submission: Submission, task: int | None) -> Job | None:
    if found := submission.jobs.get(task):
        return found
    context.replica.history.collect(context.core.state)
    return context.replica.history.job(submission.number, task)


def look_up(context: RequestContext, id: str) -> tuple[Submission, Job | None]:
    """The submission and the job, which is None for a whole array. Raises NotFound."""
    number, task = split_id(id)
    submission = find_submission(context, number)
    if submission and submission.is_array and task is None:
        return submission, None
    job = submission and find_job(context, submission, task)
    if not submission and context.replica.history.was_dropped(number):
        raise NotFound(f"job {id} has ended, and is older than the pool's history goes back")
    if not submission or not job:
        raise NotFound(f"there is no job {id}; 'maxrm jobs --all' lists them")
    return submission, job


def look_up_own(context: RequestContext, user: str, id: str) -> tuple[Submission, Job | None]:
    submission, job = look_up(context, id)
    if submission.user != user:
        raise NotAllowed(f"job {id} belongs to {submission.user}")
    return submission, job


def whole_spec(context: RequestContext, submission: Submission, jobs: list[Job]) -> JobSpec:
    """The submission's spec for these of its jobs, with the parts that are stored apart from it."""

    def blob(hash: str) -> bytes:
        live = context.core.state.ledger.blobs
        return (live[hash] if hash in live else context.replica.history.blob(hash)) or b""

    variables = str(blob(submission.environment), "utf-8", "surrogateescape")
    return replace(
        submission.spec,
        environment=dict(variable.split("=", 1) for variable in variables.split("\0") if variable),
        script=blob(submission.script) if submission.script else None,
        tasks=tuple(job.task for job in jobs if job.task is not None),
        lines=tuple(job.line for job in jobs if job.line is not None),
    )


def resolve(context: RequestContext, user: str, selectors: Iterable[str]) -> tuple[str, ...]:
    """The ids that `17`, `17.3`, `17.3-9`, `3-9` and `last` stand for. Each of them exists."""
    ids: dict[str, None] = {}
    named = 0  # with repeats, since ranges that overlap cost time too
    for selector in selectors:
        found = _resolve(context, user, selector.strip())
        ids.update(dict.fromkeys(found))
        named += len(found)
        if named > MAX_SELECTED:
            raise InvalidInput(f"at most {MAX_SELECTED} jobs can be named at once")
    return tuple(ids)


def resolve_one(context: RequestContext, user: str, selector: str) -> str:
    ids = resolve(context, user, [selector])
    if len(ids) != 1:
        raise InvalidInput(f"{selector} names {len(ids)} jobs; name one")
    return ids[0]


def _resolve(context: RequestContext, user: str, selector: str) -> list[str]:
    state, history = context.core.state, context.replica.history
    history.collect(state)
    if selector.lower().startswith("last."):
        selector = _resolve(context, user, "last")[0] + selector[4:]
    if selector.lower() == "last":
        live = (n for n, submission in state.submissions.items() if submission.user == user)
        if newest := max([*live, history.last_number(user)]):
            return [str(newest)]
        raise NotFound("there is no last job, as you have submitted none")
    match = re.fullmatch(r"([0-9]{1,15})(?:\.([0-9]{1,10}))?(?:-([0-9]{1,15}))?", selector)
    if not match:
        raise NotFound(f"there is no job {selector[:50]!r}; ids are like 17, 17.3, 3-9 or last")
    number = int(match[1])
    task, last = (None if part is None else int(part) for part in (match[2], match[3]))
    if last is None:
        look_up(context, job_id(number, task))
        return [job_id(number, task)]
    if task is None:
        numbers = {n for n in state.submissions if number <= n <= last}
        numbers.update(history.numbers(number, last, None, MAX_SELECTED + 1))
        found = [str(n) for n in sorted(numbers)]
    else:
        submission, _ = look_up(context, str(number))
        tasks = {job.task for job in history.jobs(number, task, max(last - task + 1, 0))}
        tasks.update(submission.jobs)
        chosen = sorted(t for t in tasks if t is not None and task <= t <= last)
        found = [job_id(number, t) for t in chosen]
    if not found:
        raise NotFound(f"there is no job in {selector}")
    return found


def has_ended(context: RequestContext, id: str) -> bool:
    number, task = split_id(id)
    submission = context.core.state.submissions.get(number)
    return submission is None or (task is not None and task not in submission.jobs)


def endings(context: RequestContext, ids: Iterable[str]) -> dict[str, bool]:
    """Whether each job completed, for those of the jobs that have ended."""
    found = {id: look_up(context, id) for id in ids if has_ended(context, id)}
    return {
        id: job.phase == "completed" if job else submission.all_completed()
        for id, (submission, job) in found.items()
    }
