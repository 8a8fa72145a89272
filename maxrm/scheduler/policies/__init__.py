"""Loads policies: those of `built_in.py`, and those that other packages add by entry point."""

import logging
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from maxrm.model.errors import InvalidInput
from maxrm.model.pools.config import PoolConfig
from maxrm.scheduler.core.hosts import HostTable
from maxrm.scheduler.core.policy import Demand, Policy, Priority, Term
from maxrm.scheduler.policies.built_in import BUILT_IN

log = logging.getLogger(__name__)

F = TypeVar("F", Term, Priority)

ENTRY_POINT_GROUP = "maxrm.policies"


def find_policy(name: str) -> Policy:
    if name in BUILT_IN:
        return BUILT_IN[name]
    from importlib.metadata import entry_points

    offered = entry_points(group=ENTRY_POINT_GROUP)
    if name not in offered.names:
        raise _unknown("policy", name, [*BUILT_IN, *offered.names])
    try:
        policy = offered[name].load()
    except Exception as error:
        raise InvalidInput(f"the plug-in for policy {name} does not load: {error!r}") from None
    if not isinstance(policy, Policy):
        raise InvalidInput(f"the entry point of policy {name} is not a maxrm.policy.Policy")
    return replace(
        policy,
        priorities={_guarded(rule, float): weight for rule, weight in policy.priorities.items()},
        terms={_guarded(rule, float): weight for rule, weight in policy.terms.items()},
        constraints=tuple(_guarded(rule, bool) for rule in policy.constraints),
        backfill_priority=policy.backfill_priority and _guarded(policy.backfill_priority, float),
    )


def _guarded(rule: Callable[..., Any], kind: type) -> Callable[..., Any]:
    """Wrap a plug-in's function, so that an error or a misshapen result is logged and ignored.

    Otherwise one job could crash each scheduler in turn.
    """
    logged = False

    @wraps(rule)
    def guarded(job: Demand, hosts: HostTable | None = None) -> Any:
        nonlocal logged
        try:
            if hosts is None:
                return kind(rule(job))
            column = rule(job, hosts)
            return None if column is None else np.broadcast_to(np.asarray(column, kind), len(hosts))
        except Exception:
            if not logged:
                log.exception("%s failed for job %d, and is left out", rule.__name__, job.number)
            logged = True
            return 0.0 if hosts is None else None

    return guarded


def load_policies(config: PoolConfig) -> dict[str, Policy]:
    """Each policy that the pool file names, with its weights. Raises InvalidInput."""
    names = [config.policy, *(queue.policy for queue in config.queues if queue.policy)]
    found = {name: find_policy(name) for name in names}
    known = [*found.values(), *BUILT_IN.values()]
    _check("objective term", config.weights, {f.__name__ for p in known for f in p.terms})
    _check("priority", config.priority_weights, {f.__name__ for p in known for f in p.priorities})
    return {
        name: replace(
            policy,
            terms=_weighted(dict(policy.terms), config.weights),
            priorities=_weighted(dict(policy.priorities), config.priority_weights),
        )
        for name, policy in found.items()
    }


def _weighted(defaults: dict[F, float], chosen: dict[str, float]) -> dict[F, float]:
    return {rule: chosen.get(rule.__name__, weight) for rule, weight in defaults.items()}


def _check(what: str, weights: dict[str, float], known: set[str]) -> None:
    for name in weights.keys() - known:
        raise _unknown(what, name, sorted(known))


def _unknown(what: str, name: str, known: list[str]) -> InvalidInput:
    near = get_close_matches(name, known, n=1)
    hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(known)}"
    return InvalidInput(f"there is no {what} {name!r}; {hint}", name)
