"""Lists and explains jobs."""

import heapq
import math
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import cast

from maxrm.model.jobs import Explanation, JobInfo, split_id
from maxrm.scheduler.api import job_lookup
from maxrm.scheduler.api.context import RequestContext, answers
from maxrm.scheduler.api.handlers.job_changes import resolve_spec
from maxrm.scheduler.api.job_views import JobViews
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.placement.reasons import obstacles
from maxrm.scheduler.core.queue.admission import admit
from maxrm.scheduler.core.queue.explanations import (
    expected_start_at,
    explain_waiting,
    placement_now,
)
from maxrm.scheduler.core.state.jobs import WAITING, Job, Submission
from maxrm.scheduler.store.history import NO_TASK, task_key
from maxrm.wire.rpc.requests import ExplainJob, JobPage, ListJobs, PreviewJob
from maxrm.wire.transport.codec import encode

PAGE = 2_000
PAGE_BYTES = 1_000_000
_PAGE_S = 0.05
_Row = tuple[Submission, Job | None]


@answers(ListJobs)
def list_jobs(desk: RequestContext, asked: Asked[ListJobs]) -> JobPage:
    """By number and task. A page is bounded in rows, in bytes and in time."""
    views, size = JobViews(desk.core, asked.user), 0
    deadline = math.inf
    jobs: list[JobInfo] = []
    for row in _rows(desk, asked.user, asked.request):
        now = time.monotonic()
        deadline = min(deadline, now + _PAGE_S)  # it counts from when the first row was found
        if len(jobs) == PAGE or size > PAGE_BYTES or now > deadline:
            return JobPage(tuple(jobs), _key(row))
        jobs.append(job := views.row(*row))
        size += len(encode(job))
    return JobPage(tuple(jobs), None)


def _key(row: _Row) -> tuple[int, int]:
    return row[0].number, task_key(row[1]) if row[1] else NO_TASK


def _rows(desk: RequestContext, reader: str, request: ListJobs) -> Iterator[_Row]:
    first_number, first_task = request.after
    for number, task in _chosen(desk, reader, request):
        submission = job_lookup.find_submission(desk, number)
        if submission is None or request.user not in (None, submission.user):
            continue
        if task is not None or not submission.is_array:
            yield submission, job_lookup.find_job(desk, submission, task)
        elif request.fold:
            yield submission, None
        else:
            start = first_task if number == first_number else NO_TASK
            live = sorted(cast(Iterable[int], submission.jobs))
            at = bisect_left(live, start)
            jobs = [submission.jobs[task] for task in live[at : at + PAGE + 1]]
            ended = desk.replica.history.jobs(number, start, PAGE + 1) if request.ended else []
            yield from ((submission, job) for job in heapq.merge(jobs, ended, key=task_key))


def _chosen(desk: RequestContext, reader: str, request: ListJobs) -> list[tuple[int, int | None]]:
    first, submissions = request.after[0], desk.core.state.submissions
    if request.jobs or request.host:
        ids = {split_id(id) for id in job_lookup.resolve(desk, reader, request.jobs)}
        if request.host:
            here = {split_id(id) for id, _ in desk.core.runs_on.get(request.host, ())}
            ids = {id for id in here if not request.jobs or ids & {id, (id[0], None)}}
        whole = [(n, None) for n, task in ids if task is None and n >= first]
        tasks = [(n, t) for n, t in ids if t is not None and (n, t) >= request.after]
        parts = [(n, t) for n, t in tasks if (n, None) not in ids]
        return sorted([*whole, *parts], key=lambda id: (id[0], id[1] or 0))
    # One more than a page shows where the next begins, and the first may have no task left.
    most = PAGE + 2
    live = sorted(submissions)  # a restore adds older ones at the end
    own = (
        n for n in live[bisect_left(live, first) :] if request.user in (None, submissions[n].user)
    )
    numbers = set(islice(own, most))
    if request.ended:
        numbers.update(desk.replica.history.numbers(first, 2**62, request.user, most))
    return [(number, None) for number in sorted(numbers)[:most]]


@answers(ExplainJob)
def explain_job(desk: RequestContext, asked: Asked[ExplainJob]) -> Explanation:
    """For an array, its first waiting task stands for it, or else its first."""
    id = job_lookup.resolve_one(desk, asked.user, asked.request.job)
    submission, job = job_lookup.look_up(desk, id)
    if job is None:
        live = submission.jobs.values()
        job = next((job for job in live if job.phase in WAITING), None) or next(iter(live), None)
        job = job or desk.replica.history.jobs(submission.number, most=1)[0]
    if job.phase in WAITING:
        return explain_waiting(desk.core, submission, job, id)
    info, run = JobViews(desk.core, asked.user).of_job(submission, job), desk.core.runs.get(job.id)
    return Explanation(
        job=job.id,
        state=info.state,
        summary=_summary(info),
        placement=job.attempts[-1].placement if job.attempts else None,
        expected_run_s=run.expected_run_s if run else None,
    )


def _summary(job: JobInfo) -> str:
    if not job.attempts:
        return f"it never started: {job.reason}"
    attempt = job.attempts[-1]
    if attempt.placement is None:
        choice = f"it was sent to {attempt.host}"
    else:
        left = attempt.placement.hosts - sum(attempt.placement.removed.values())
        among = f"the best score of {left} hosts" if left > 1 else "been the only host"
        choice = f"{attempt.host} had {among} that could take it"
    return f"{choice}; {job.reason}" if job.reason else choice


@answers(PreviewJob)
def preview_job(desk: RequestContext, asked: Asked[PreviewJob]) -> Explanation:
    spec, _ = resolve_spec(desk, asked.user, asked.request.spec)
    _, demand = admit(desk.core, asked.user, spec)
    placement = placement_now(desk.core, demand)
    start_at: float | None = demand.now
    if spec.cluster:
        summary, start_at = f"it would go to cluster {spec.cluster}", None
    elif placement.best:
        summary = f"it would start on {placement.best[0].host}"
    else:
        summary = f"no host is free for it now: {obstacles(desk.core, demand, placement)}"
        start_at = expected_start_at(desk.core, demand)
    return Explanation(
        job="",
        state="deferred" if (spec.start_at or 0) > demand.now else "queued",
        summary=summary,
        placement=None if spec.cluster else placement,
        expected_run_s=demand.expected_run_s if demand.run_time_known else None,
        expected_start_at=start_at and max(start_at, spec.start_at or 0),
    )
