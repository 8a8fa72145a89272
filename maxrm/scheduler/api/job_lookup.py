"""Finds jobs by what users call them, among the unfinished and in the history."""

import re
from collections.abc import Iterable

from maxrm.model.errors import InvalidInput, NotFound
from maxrm.model.jobs import job_id, split_id
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.core.state.jobs import Job, Submission

MOST_SELECTED = 250_000


def find_submission(desk: RequestContext, number: int) -> Submission | None:
    state, history = desk.core.state, desk.replica.history
    if found := state.submissions.get(number):
        return found
    history.take(state)
    return history.submission(number)


def find_job(desk: RequestContext, submission: Submission, task: int | None) -> Job | None:
    if found := submission.jobs.get(task):
        return found
    desk.replica.history.take(desk.core.state)
    return desk.replica.history.job(submission.number, task)


def look_up(desk: RequestContext, id: str) -> tuple[Submission, Job | None]:
    """The job is None for the id of a whole array."""
    number, task = split_id(id)
    submission = find_submission(desk, number)
    if submission and submission.is_array and task is None:
        return submission, None
    job = submission and find_job(desk, submission, task)
    if not submission and desk.replica.history.was_dropped(number):
        raise NotFound(f"job {id} has ended, and is older than the pool's history goes back")
    if not submission or not job:
        raise NotFound(f"there is no job {id}; 'maxrm jobs --all' lists them")
    return submission, job


def resolve(desk: RequestContext, user: str, selectors: Iterable[str]) -> tuple[str, ...]:
    """The ids that `17`, `17.3`, `17.3-9`, `3-9` and `last` stand for. Each of them exists."""
    ids: dict[str, None] = {}
    named = 0  # with repeats, since ranges that overlap cost time too
    for selector in selectors:
        found = _resolve(desk, user, selector.strip())
        ids.update(dict.fromkeys(found))
        named += len(found)
        if named > MOST_SELECTED:
            raise InvalidInput(f"at most {MOST_SELECTED} jobs can be named at once")
    return tuple(ids)


def resolve_one(desk: RequestContext, user: str, selector: str) -> str:
    ids = resolve(desk, user, [selector])
    if len(ids) != 1:
        raise InvalidInput(f"{selector} names {len(ids)} jobs; name one")
    return ids[0]


def _resolve(desk: RequestContext, user: str, selector: str) -> list[str]:
    state, history = desk.core.state, desk.replica.history
    history.take(state)
    if selector.lower().startswith("last."):
        selector = _resolve(desk, user, "last")[0] + selector[4:]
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
        look_up(desk, job_id(number, task))
        return [job_id(number, task)]
    if task is None:
        numbers = {n for n in state.submissions if number <= n <= last}
        numbers.update(history.numbers(number, last, None, MOST_SELECTED + 1))
        found = [str(n) for n in sorted(numbers)]
    else:
        submission, _ = look_up(desk, str(number))
        tasks = {job.task for job in history.jobs(number, task, max(last - task + 1, 0))}
        tasks.update(submission.jobs)
        chosen = sorted(t for t in tasks if t is not None and task <= t <= last)
        found = [job_id(number, t) for t in chosen]
    if not found:
        raise NotFound(f"there is no job in {selector}")
    return found


def has_ended(desk: RequestContext, id: str) -> bool:
    number, task = split_id(id)
    submission = desk.core.state.submissions.get(number)
    return submission is None or (task is not None and task not in submission.jobs)


def endings(desk: RequestContext, ids: Iterable[str]) -> dict[str, bool]:
    """For those that have ended, whether they completed."""
    found = {id: look_up(desk, id) for id in ids if has_ended(desk, id)}
    return {
        id: job.phase == "completed" if job else submission.all_completed()
        for id, (submission, job) in found.items()
    }
