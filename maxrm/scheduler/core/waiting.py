"""Queued jobs, in lanes of interchangeable ones, so that a pass looks at one job of each."""

import math
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from maxrm.scheduler.core.jobs import Job, Submission, kind_of

LANES_PER_USER = 500
_LANES_BY_TURNS = 250


@dataclass(slots=True, eq=False)
class Lane:
    """If its first job cannot start, none of them can."""

    user: str
    kind: str
    jobs: OrderedDict[tuple[int, int | None], Job] = field(default_factory=OrderedDict)
    first_since: float = math.inf  # when a pass first saw its present first job there
    ranked: tuple[object, Any] = (None, None)  # under which settings, and its place in a line

    def first(self) -> Job:
        return next(iter(self.jobs.values()))


class Waiting:
    def __init__(self) -> None:
        self._lanes: dict[str, dict[int, OrderedDict[Hashable, Lane]]] = {}  # by user and priority
        self._shapes: dict[int, tuple[str, Hashable]] = {}
        self._looked_to: dict[str, int] = {}  # by user with more lanes than a window holds

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def users(self) -> Iterable[str]:
        return self._lanes.keys()

    def add(self, submission: Submission, job: Job) -> None:
        kind, key = self._key(submission, job)
        levels = self._lanes.setdefault(submission.user, {})
        lanes = levels.get(submission.spec.priority)
        if lanes is None:
            lanes = levels[submission.spec.priority] = OrderedDict()
        lane = lanes.get(key)
        if lane is None:
            lane = lanes[key] = Lane(submission.user, kind)
        lane.jobs[job.number, job.task] = job
        if job.attempts:  # it has had its turn once, and does not queue for another
            lane.jobs.move_to_end((job.number, job.task), last=False)
            lanes.move_to_end(key, last=False)

    def remove(self, submission: Submission, job: Job) -> None:
        _, key = self._key(submission, job)
        levels = self._lanes[submission.user]
        lanes = levels[submission.spec.priority]
        del lanes[key].jobs[job.number, job.task]
        lanes[key].ranked = None, None
        if not lanes[key].jobs:
            del lanes[key]
            if not lanes:
                del levels[submission.spec.priority]
            if not levels:
                del self._lanes[submission.user]

    def lane_of(self, submission: Submission, job: Job) -> Lane:
        return self._lanes[submission.user][submission.spec.priority][self._key(submission, job)[1]]

    def forget(self, submission: Submission) -> None:
        """Call when it has no job in a lane, before its spec changes or once it has ended."""
        self._shapes.pop(submission.number, None)

    def window(self) -> Iterator[Lane]:
        """Each user's oldest lanes, of the highest priority."""
        return chain.from_iterable(
            islice(_in_order(levels), LANES_PER_USER) for levels in self._lanes.values()
        )

    def next_window(self) -> Iterator[Lane]:
        """For a pass: the window, and the other lanes by turns, so that stuck ones hide none."""
        yield from self.window()
        looked_to, self._looked_to = self._looked_to, {}
        for user, levels in self._lanes.items():
            count = sum(map(len, levels.values()))
            if count > LANES_PER_USER:
                start = looked_to.get(user, count)
                start = start if start < count else LANES_PER_USER
                self._looked_to[user] = start + _LANES_BY_TURNS
                yield from islice(_in_order(levels), start, start + _LANES_BY_TURNS)

    def _key(self, submission: Submission, job: Job) -> tuple[str, Hashable]:
        shape = self._shapes.get(submission.number)
        if shape is None:
            shape = self._shapes[submission.number] = _shape(submission)
        return (shape[0], job.id) if job.attempts else shape


def _in_order(levels: dict[int, OrderedDict[Hashable, Lane]]) -> Iterable[Lane]:
    if len(levels) == 1:
        return next(iter(levels.values())).values()
    return chain.from_iterable(levels[p].values() for p in sorted(levels, reverse=True))


def _shape(submission: Submission) -> tuple[str, Hashable]:
    s, kind = submission.spec, kind_of(submission.spec)
    if submission.is_array:
        return kind, submission.number
    return kind, (
        kind, s.cpus, s.memory_mib, s.gpus, s.gpu_memory_mib, s.time_limit_s, s.estimate_s, s.os,
        s.arch, s.tags, s.min_speed, s.host, s.exclude, s.cluster, s.overflow, s.reservation,
        s.deadline, s.queue, s.account, s.movable, s.restart, s.checkpoint_signal,
    )  # fmt: skip
