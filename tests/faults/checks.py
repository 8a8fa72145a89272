"""Judges a run by what the jobs wrote.

All writers of a job's file append to it on one kernel, so the order of its lines is the order of
events, whatever the hosts' clocks say.
"""

from collections import defaultdict
from itertools import groupby


def violations(marks, jobs):
    """`marks` gives each submission's lines by name, and `jobs` is the pool's final listing."""
    listed = defaultdict(list)
    for job in jobs:
        listed[job["name"]].append(job)
    return [
        f"{name}: {problem}"
        for name in sorted({*marks, *listed})
        for problem in _problems([line.split() for line in marks.get(name, [])], listed[name])
    ]


def runs_of(lines):
    """The executions that wrote these lines, one item for each unbroken stretch."""
    return [run for run, _ in groupby(line[2] for line in lines if line[0] in ("tick", "end"))]


def _problems(lines, listed):
    kinds = [line[0] for line in lines]
    ids = {line[1] for line in lines if len(line) > 1} | {job["id"] for job in listed}
    if len(ids) > 1:
        yield f"one submission made jobs {sorted(ids)}"
    if "acknowledged" in kinds and not listed:
        yield "it was acknowledged, and is lost"
    if listed and ("end" not in kinds or listed[0]["state"] != "completed"):
        yield f"it did not finish ({listed[0]['state']}: {listed[0]['reason']})"
    runs = runs_of(lines)
    if len(runs) != len(set(runs)):
        yield f"it overlapped itself ({' and '.join(dict.fromkeys(runs))})"
    if "recorded" in kinds and runs_of(lines[kinds.index("recorded") :]):
        yield "it ran after its completion was recorded"
