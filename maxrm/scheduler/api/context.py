"""What a request handler is given, and how it answers later."""

from collections.abc import Callable
from dataclasses import dataclass

from maxrm.model.pools.deployment import Deployment
from maxrm.monitor_master.feed import MonitorFeed
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.store.replica import Replica


@dataclass(slots=True)
class RequestContext:
    """The master's state, as handlers see it. The master keeps it up to date."""

    deployment: Deployment
    core: LeaderState
    replica: Replica
    feed: MonitorFeed
    led_since: float  # monotonic
    spares: tuple[str, ...] = ()  # the hosts whose spare is ready to take over
    problem: str = ""  # why nothing can be stored now
    alarms: tuple[str, ...] = ()  # of etcd
    summing_until: float = 0.0  # monotonic; until then a client is likely to ask for more usage


@dataclass(frozen=True, slots=True)
class DeferredAnswer:
    """Returned in place of an answer. `begin` gets a function to call with the answer or error."""

    begin: Callable[[Callable[[object], None]], None]
