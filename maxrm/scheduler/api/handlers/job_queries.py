"""Lists and explains jobs."""

import heapq
import math
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import cast

from msgspec.structs import replace

from maxrm.model.jobs import Explanation, JobInfo, split_id
from maxrm.model.spec import JobSpec
from maxrm.scheduler.api import job_lookup
from maxrm.scheduler.api.context import RequestContext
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
from maxrm.wire.rpc.requests import ExplainJob, JobPage, ListJobs, PreviewJob, ReadSpec
from maxrm.wire.transport.codec import encode

PAGE = 2_000
PAGE_BYTES = 1_000_000
_PAGE_S = 0.05
_Row = tuple[Submission, Job | None]


def list_jobs(context: RequestContext, asked: Asked[ListJobs]) -> JobPage:
    """One page of jobs, by number and task. A page is limited in rows, in bytes and in time."""
    views, size = JobViews(context.core, asked.user), 0
    deadline = math.inf
    jobs: list[JobInfo] = []
    for row in _rows(context, asked.user, asked.request):
        now = time.monotonic()
        deadline = min(deadline, now + _PAGE_S)  # it counts from when the first row was found
        if len(jobs) == PAGE or size > PAGE_BYTES or now > deadline:
            return JobPage(tuple(jobs), _key(row))
        jobs.append(job := views.row(*row))
        size += len(encode(job))
    return JobPage(tuple(jobs), None)


def _key(row: _Row) -> tuple[int, int]:
    return row[0].number, task_key(row[1]) if row[1] else NO_TASK


def _rows(context: RequestContext, reader: str, request: ListJobs) -> Iterator[_Row]:
    first_number, first_task = request.after
    for number, task in _chosen(context, reader, request):
        submission = job_lookup.find_submission(context, number)
        if submission is None or request.user not in (None, submission.user):
            continue
        if task is not None or not submission.is_array:
            yield submission, job_lookup.find_job(context, submission, task)
        elif request.fold:
            yield submission, None
        else:
            start = first_task if number == first_number else NO_TASK
            live = sorted(cast(Iterable[int], submission.jobs))
            at = bisect_left(live, start)
            jobs = [submission.jobs[task] for task in live[at : at + PAGE + 1]]
            ended = context.replica.history.jobs(number, start, PAGE + 1) if request.ended else []
            yield from ((submission, job) for job in heapq.merge(jobs, ended, key=task_key))


def _chosen(
    context: RequestContext, reader: str, request: ListJobs
) -> list[tuple[int, int | None]]:
    first, submissions = request.after[0], context.core.state.submissions
    if request.jobs or request.host or request.placed:
        ids = {split_id(id) for id in job_lookup.resolve(context, reader, request.jobs)}
        if request.host or request.placed:
            on_host = (id for id, _ in context.core.runs_on.get(request.host or "", ()))
            here = set(map(split_id, on_host if request.host else context.core.runs))
            ids = {id for id in here if not request.jobs or ids & {id, (id[0], None)}}
        whole = [(n, None) for n, task in ids if task is None and n >= first]
        tasks = [(n, t) for n, t in ids if t is not None and (n, t) >= request.after]
        parts = [(n, t) for n, t in tasks if (n, None) not in ids]
        return sorted([*whole, *parts], key=lambda id: (id[0], id[1] or 0))
    # One extra row shows where the next page begins, and the first submission may give no row.
    most = PAGE + 2
    live = sorted(submissions)  # a restore adds older ones at the end
    own = (
        n for n in live[bisect_left(live, first) :] if request.user in (None, submissions[n].user)
    )
    numbers = set(islice(own, most))
    if request.ended:
        history = context.replica.history
        if request.ended_since is not None:
            history.collect(context.core.state)
            first = max(first, history.first_ended_since(request.ended_since) or 2**62)
        numbers.update(history.numbers(first, 2**62, request.user, most))
    return [(number, None) for number in sorted(numbers)[:most]]


def read_spec(context: RequestContext, asked: Asked[ReadSpec]) -> JobSpec:
    id = job_lookup.resolve_one(context, asked.user, asked.request.job)
    submission, job = job_lookup.look_up_own(context, asked.user, id)
    if job:
        return job_lookup.whole_spec(context, submission, [job])
    jobs = [*submission.jobs.values(), *context.replica.history.jobs(submission.number)]
    return job_lookup.whole_spec(context, submission, sorted(jobs, key=task_key))


def explain_job(context: RequestContext, asked: Asked[ExplainJob]) -> Explanation:
    """An array is explained by its first waiting task, or by its first task if none waits."""
    id = job_lookup.resolve_one(context, asked.user, asked.request.job)
    submission, job = job_lookup.look_up(context, id)
    if job is None:
        live = submission.jobs.values()
        job = next((job for job in live if job.phase in WAITING), None) or next(iter(live), None)
        job = job or context.replica.history.jobs(submission.number, most=1)[0]
    views = JobViews(context.core, asked.user)
    if job.phase in WAITING:
        waiting = explain_waiting(context.core, submission, job, id)
        return replace(waiting, placement=views.placement(waiting.placement))
    info = views.of_job(submission, job)
    run = context.core.runs.get(job.id)
    return Explanation(
        job=job.id,
        state=info.state,
        summary=_summary(info),
        placement=info.attempts[-1].placement if info.attempts else None,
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
        choice = f"{', '.join(attempt.hosts)} had {among} that could take it"
    return f"{choice}; {job.reason}" if job.reason else choice


def preview_job(context: RequestContext, asked: Asked[PreviewJob]) -> Explanation:
    spec, _ = resolve_spec(context, asked.user, asked.request.spec)
    _, demand = admit(context.core, asked.user, spec)
    placement = placement_now(context.core, demand)
    start_at: float | None = demand.now
    if spec.cluster:
        summary, start_at = f"it would go to cluster {spec.cluster}", None
    elif placement.best:
        summary = f"it would start on {placement.best[0].host}"
    else:
        summary = f"no host is free for it now: {obstacles(context.core, demand, placement)}"
        start_at = expected_start_at(context.core, demand)
    return Explanation(
        job="",
        state="deferred" if (spec.start_at or 0) > demand.now else "queued",
        summary=summary,
        placement=None if spec.cluster else JobViews(context.core, asked.user).placement(placement),
        expected_run_s=demand.expected_run_s if demand.run_time_known else None,
        expected_start_at=start_at and max(start_at, spec.start_at or 0),
    )
