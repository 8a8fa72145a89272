"""What a request's server may use, and the tables of those servers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from maxrm.model.pools.deployment import Deployment
from maxrm.monitor_master.feed import MonitorFeed
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.store.replica import Replica

R = TypeVar("R")


@dataclass(slots=True)
class RequestContext:
    deployment: Deployment
    core: LeaderState
    replica: Replica
    feed: MonitorFeed
    led_since: float  # monotonic
    spares: tuple[str, ...] = ()  # those ready to take over
    problem: str = ""  # why nothing can be stored now
    alarms: tuple[str, ...] = ()  # of etcd
    summing_until: float = 0.0  # monotonic; a client is likely to ask for more of a sum of usage


@dataclass(frozen=True, slots=True)
class DeferredAnswer:
    """An answer that is not at hand: `begin` is given a function to call with it, or an error."""

    begin: Callable[[Callable[[object], None]], None]


class Busy(Exception):
    """The client is to ask again in a moment. An argument, if there is one, says why."""


ANSWERERS: dict[type, Callable[[RequestContext, Asked[Any]], object]] = {}
PREPARERS: dict[type, Callable[[RequestContext, Asked[Any]], Asked[Any]]] = {}


def answers(request: type[R]) -> Callable[[Callable[[RequestContext, Asked[R]], object]], Any]:
    """Have a function answer a request that changes nothing. It sees only committed state."""

    def register(answerer: Callable[[RequestContext, Asked[R]], object]) -> Any:
        ANSWERERS[request] = answerer
        return answerer

    return register


def prepares(request: type[R]) -> Callable[[Callable[[RequestContext, Asked[R]], Asked[Any]]], Any]:
    """Have a function turn a request into the one that the core serves."""

    def register(preparer: Callable[[RequestContext, Asked[R]], Asked[Any]]) -> Any:
        PREPARERS[request] = preparer
        return preparer

    return register
