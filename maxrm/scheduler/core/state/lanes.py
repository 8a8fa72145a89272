"""An index of the queued jobs, grouped into lanes of interchangeable jobs.

A scheduling pass needs to try only the first job of each lane.
"""

import math
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from maxrm.scheduler.core.state.jobs import Job, Submission, kind_of

LANES_PER_USER = 500
_ROTATING_LANES = 250


@dataclass(slots=True, eq=False)
class Lane:
    """Queued jobs of one user with the same needs. If the first cannot start, none of them can."""

    user: str
    kind: str
    jobs: OrderedDict[int, Job] = field(default_factory=OrderedDict)  # by `id(job)`
    first_since: float = math.inf  # when a pass first saw its present first job there
    ranked: tuple[object, Any] = (None, None)  # a cached rank, after the settings that it is for

    def first(self) -> Job:
        return next(iter(self.jobs.values()))


class WaitingJobs:
    def __init__(self) -> None:
        self._lanes: dict[str, dict[int, OrderedDict[Hashable, Lane]]] = {}  # by user and priority
        self._shapes: dict[int, tuple[str, Hashable]] = {}
        self._rotation: dict[str, int] = {}  # by user with more lanes than a window holds

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def users(self) -> Iterable[str]:
        return self._lanes.keys()

    def add(self, submission: Submission, jobs: Sequence[Job]) -> None:
        for alike in _by_lane(jobs):
            self._add(submission, alike)

    def remove(self, submission: Submission, jobs: Sequence[Job]) -> None:
        for alike in _by_lane(jobs):
            self._remove(submission, alike)

    def _add(self, submission: Submission, alike: Sequence[Job]) -> None:
        kind, key = self._key(submission, alike[0])
        levels = self._lanes.setdefault(submission.user, {})
        lanes = levels.get(submission.spec.priority)
        if lanes is None:
            lanes = levels[submission.spec.priority] = OrderedDict()
        lane = lanes.get(key)
        if lane is None:
            lane = lanes[key] = Lane(submission.user, kind)
        lane.jobs.update(zip(map(id, alike), alike, strict=True))
        if alike[0].attempts:  # a job that was interrupted does not queue behind the others again
            lanes.move_to_end(key, last=False)

    def _remove(self, submission: Submission, alike: Sequence[Job]) -> None:
        _, key = self._key(submission, alike[0])
        levels = self._lanes[submission.user]
        lanes = levels[submission.spec.priority]
        lane = lanes[key]
        lane.ranked = None, None
        if len(alike) < len(lane.jobs):
            for job in alike:
                del lane.jobs[id(job)]
        else:
            lane.jobs.clear()
            del lanes[key]
            if not lanes:
                del levels[submission.spec.priority]
            if not levels:
                del self._lanes[submission.user]

    def lane_of(self, submission: Submission, job: Job) -> Lane:
        return self._lanes[submission.user][submission.spec.priority][self._key(submission, job)[1]]

    def forget(self, submission: Submission) -> None:
        """Drop what is cached of a submission that has no job in a lane, if it changes or ends."""
        self._shapes.pop(submission.number, None)

    def window(self) -> Iterator[Lane]:
        """The lanes that every pass tries: each user's oldest ones, highest priority first."""
        return chain.from_iterable(
            islice(_in_order(levels), LANES_PER_USER) for levels in self._lanes.values()
        )

    def next_window(self) -> Iterator[Lane]:
        """The window, and a rotating share of the other lanes, so that stuck lanes hide no job."""
        yield from self.window()
        rotation, self._rotation = self._rotation, {}
        for user, levels in self._lanes.items():
            count = sum(map(len, levels.values()))
            if count > LANES_PER_USER:
                start = rotation.get(user, count)
                start = start if start < count else LANES_PER_USER
                self._rotation[user] = start + _ROTATING_LANES
                yield from islice(_in_order(levels), start, start + _ROTATING_LANES)

    def _key(self, submission: Submission, job: Job) -> tuple[str, Hashable]:
        shape = self._shapes.get(submission.number)
        if shape is None:
            shape = self._shapes[submission.number] = _shape(submission)
        return (shape[0], job.id) if job.attempts else shape


def _by_lane(jobs: Sequence[Job]) -> list[Sequence[Job]]:
    """Of one submission's jobs, those that never ran share a lane, and each other has its own."""
    if len(jobs) == 1:
        return [jobs]
    fresh = [job for job in jobs if not job.attempts]
    tried: list[Sequence[Job]] = [(job,) for job in jobs if job.attempts]
    return [fresh, *tried] if fresh else tried


def _in_order(levels: dict[int, OrderedDict[Hashable, Lane]]) -> Iterable[Lane]:
    if len(levels) == 1:
        return next(iter(levels.values())).values()
    return chain.from_iterable(levels[p].values() for p in sorted(levels, reverse=True))


def _shape(submission: Submission) -> tuple[str, Hashable]:
    """The submission's kind, and a key made of every field that decides where it can start."""
    s, kind = submission.spec, kind_of(submission.spec)
    if submission.is_array:
        return kind, submission.number
    return kind, (
        kind, s.cpus, s.memory_mib, s.gpus, s.gpu_memory_mib, s.time_limit_s, s.estimate_s, s.os,
        s.arch, s.tags, s.min_speed, s.host, s.exclude, s.cluster, s.overflow, s.reservation,
        s.deadline, s.queue, s.account, s.movable, s.restart, s.checkpoint_signal, s.nodes,
        s.exclusive, s.alternatives, *s.uses.items(),
    )  # fmt: skip
