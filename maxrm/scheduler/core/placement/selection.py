"""Selects a host: filters the hosts by constraints, scores the rest, and takes the lowest score."""

from collections.abc import Iterable, Mapping

import numpy as np

from maxrm.model.jobs import Placement, Score
from maxrm.scheduler.core.hosts import BoolArray, FloatArray, HostTable
from maxrm.scheduler.core.policy import Constraint, Demand, Term

_SCORES_KEPT = 3


def filter_hosts(
    job: Demand,
    hosts: HostTable,
    constraints: Iterable[Constraint],
    removed: dict[str, int] | None = None,
) -> BoolArray:
    """The hosts that meet every constraint. `removed` is filled with how many each one removed."""
    left, count = hosts.everywhere, len(hosts)
    for constraint in constraints:
        allowed = constraint(job, hosts)
        if allowed is None:
            continue
        left = left & allowed
        before, count = count, int(np.count_nonzero(left))
        if removed is not None and count < before:
            removed[constraint.__name__] = before - count
        if not count:
            break
    return left


def place(
    job: Demand, hosts: HostTable, constraints: Iterable[Constraint], terms: Mapping[Term, float]
) -> Placement:
    """Choose the job's hosts: the first of the result's `best`, which is empty if too few fit."""
    removed: dict[str, int] = {}
    rows = filter_hosts(job, hosts, constraints, removed).nonzero()[0]
    if len(rows) < job.spec.host_count:
        return Placement(len(hosts), removed, (), job.likely_unmovable)
    names, weights, columns = [], [], []
    for term, weight in terms.items():
        if weight and (column := term(job, hosts)) is not None:
            names.append(term.__name__)
            weights.append(weight)
            columns.append(column)
    chosen = rows[:1]
    if len(rows) > 1:
        totals = np.zeros(len(hosts))
        for column, weight in zip(columns, weights, strict=True):
            totals += weight * column
        chosen = rows[_smallest(totals[rows], max(_SCORES_KEPT, job.spec.host_count))]
    best = []
    for row in chosen.tolist():
        costs = [weight * column.item(row) for column, weight in zip(columns, weights, strict=True)]
        terms_here = dict(zip(names, costs, strict=True))
        best.append(Score(hosts.rows[row].name, float(sum(costs)), terms_here))
    return Placement(len(hosts), removed, tuple(best), job.likely_unmovable)


def _smallest(totals: FloatArray, count: int) -> list[int]:
    """The indexes of the few smallest values, in order. This overwrites them in `totals`."""
    places = []
    for _ in range(min(count, len(totals))):
        places.append(int(totals.argmin()))
        totals[places[-1]] = np.inf
    return places
