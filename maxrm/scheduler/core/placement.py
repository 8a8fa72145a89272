"""The four steps: constraints, the subset that meets them, objective values, smallest wins."""

from collections.abc import Iterable, Mapping

import numpy as np

from maxrm.model.jobs import Placement, Score
from maxrm.scheduler.core.hosts import BoolArray, HostTable
from maxrm.scheduler.core.policy import Constraint, Demand, Term

_SCORES_KEPT = 3


def subset(
    job: Demand,
    hosts: HostTable,
    constraints: Iterable[Constraint],
    removed: dict[str, int] | None = None,
) -> BoolArray:
    """The hosts that meet every constraint; `removed` gets how many each one took away."""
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
    """The record of a decision; the first of its `best` wins, and there is none if no host fits."""
    removed: dict[str, int] = {}
    rows = subset(job, hosts, constraints, removed).nonzero()[0]
    if not len(rows):
        return Placement(len(hosts), removed, ())
    names, weights, columns = [], [], []
    for term, weight in terms.items():
        if weight and (column := term(job, hosts)) is not None:
            names.append(term.__name__)
            weights.append(weight)
            columns.append(column)
    costs = np.array(columns).reshape(len(names), len(hosts)).T[rows] * weights
    totals = costs.sum(axis=1)
    best = []
    for _ in range(min(_SCORES_KEPT, len(rows))):
        winner = totals.argmin()
        terms_of_winner = dict(zip(names, costs[winner].tolist(), strict=True))
        best.append(Score(hosts.rows[rows[winner]].name, float(totals[winner]), terms_of_winner))
        totals[winner] = np.inf
    return Placement(len(hosts), removed, tuple(best))
