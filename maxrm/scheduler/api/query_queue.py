"""The queries that wait for an answer, in an order that keeps one from holding up the others."""

from collections import Counter, OrderedDict, deque
from typing import Any

from maxrm.scheduler.api.busy import Busy
from maxrm.scheduler.api.server import RpcCall
from maxrm.wire.rpc.requests import ListJobs

_MAX_PER_USER = 1_000
_Lane = tuple[str, str, bool]


class QueryQueue:
    """Each user has a lane for each kind of query, and the lanes take turns.

    The later pages of listings have a lane of their own, so that a short listing passes long ones.
    """

    def __init__(self) -> None:
        self._lanes: OrderedDict[_Lane, deque[tuple[RpcCall, Any]]] = OrderedDict()
        self._waiting: set[tuple[bytes, bytes]] = set()
        self._counts: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def __contains__(self, call: RpcCall) -> bool:
        """Whether this repeats a query that is still waiting."""
        return (call.peer, call.id) in self._waiting

    def add(self, call: RpcCall, request: Any) -> None:
        """Raises Busy if the user has too many queries waiting."""
        if self._counts[call.user] >= _MAX_PER_USER:
            raise Busy("you are asking too often")
        is_later_page = isinstance(request, ListJobs) and request.after != ListJobs().after
        lane = (call.user, call.question.name, is_later_page)
        self._lanes.setdefault(lane, deque()).append((call, request))
        self._waiting.add((call.peer, call.id))
        self._counts[call.user] += 1

    def pop(self) -> tuple[RpcCall, Any]:
        lane, queries = self._lanes.popitem(last=False)
        call, request = queries.popleft()
        if queries:
            self._lanes[lane] = queries
        self._waiting.remove((call.peer, call.id))
        self._counts[call.user] -= 1
        return call, request
