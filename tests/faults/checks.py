"""Judges a run by what the jobs wrote.

All writers of a job's file append to it on one kernel, so the order of its lines is the order of
events, whatever the hosts' clocks say. `job.pl` and `clients.py` write the lines.
"""

from collections import defaultdict
from typing import NamedTuple

TICK_S = 0.2


class Tick(NamedTuple):
    line: int
    execution: str
    count: int
    at: float


def violations(marks, jobs, logs, images):
    """`marks` and `logs` give each job's lines by name, and `jobs` is the pool's final listing.

    `images` is the ImageCopies that watched the run.
    """
    listed = defaultdict(list)
    for job in jobs:
        listed[job["name"]].append(job)
    found = []
    for name in sorted({*marks, *listed}):
        lines = [line.split() for line in marks.get(name, [])]
        problems = [
            *_wrong_outcomes(lines, listed[name], logs.get(name, [])),
            *_overlaps(lines),
            *_lost_images(lines, images),
        ]
        found += [f"{name}: {problem}" for problem in problems]
    return found


def ticks_of(lines):
    return [
        Tick(index, line[2], int(line[3]), float(line[4]))
        for index, line in enumerate(lines)
        if line[0] in ("tick", "end")
    ]


def _wrong_outcomes(lines, listed, log):
    kinds = [line[0] for line in lines]
    ids = {line[1] for line in lines if len(line) > 1} | {job["id"] for job in listed}
    if len(ids) > 1:
        yield f"one submission made jobs {sorted(ids)}"
    if "acknowledged" in kinds and not listed:
        yield "it was acknowledged, and is lost"
    if listed and ("end" not in kinds or listed[0]["state"] != "completed"):
        yield f"it did not finish ({listed[0]['state']}: {listed[0]['reason']})"
    elif listed and log != [str(n) for n in range(1, max(t.count for t in ticks_of(lines)))]:
        yield f"its output is wrong ({' '.join(log)})"
    if "recorded" in kinds and ticks_of(lines[kinds.index("recorded") :]):
        yield "it ran after its completion was recorded"


def _overlaps(lines):
    """An execution must not get further once another has written.

    It may seem to repeat a line: a job that is saved just before it writes one writes that after
    each restore, under the name of the execution that was saved.
    """
    furthest, last = {}, None
    for tick in ticks_of(lines):
        if tick.execution != last and tick.count > furthest.get(tick.execution, tick.count):
            yield f"it overlapped itself ({tick.execution} and {last})"
            return
        furthest[tick.execution] = max(tick.count, furthest.get(tick.execution, 0))
        last = tick.execution


def _lost_images(lines, images):
    """A job must not go back behind an acknowledged checkpoint while it can reach a copy."""
    ticks, asked = ticks_of(lines), 0
    for index, (kind, *words) in enumerate(lines):
        if kind == "saving":
            asked = index
        elif kind == "saved":
            # The image was made somewhere between the ticks on either side of the request.
            before = [tick for tick in ticks if tick.line < asked][-1:]
            meanwhile = [tick for tick in ticks if asked < tick.line < index]
            later = [tick for tick in ticks if tick.line > index]
            saved = min((tick.count for tick in before + meanwhile + later[:1]), default=0)
            back = next((tick for tick in later if tick.count < saved), None)
            job, saved_at = words[0], float(words[1])
            if back and not images.had_to_go_back(
                job, saved_at, back.at, (saved - back.count) * TICK_S
            ):
                yield f"an acknowledged image was lost (it went back from {saved} to {back.count})"
                return
