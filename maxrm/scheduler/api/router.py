"""Takes each question to whatever serves it."""

import logging
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from maxrm.model.errors import MaxrmError, NewerFormat, Unavailable
from maxrm.scheduler.api.context import ANSWERERS, PREPARERS, Busy, DeferredAnswer, RequestContext
from maxrm.scheduler.api.query_queue import QueryQueue
from maxrm.scheduler.api.server import RpcCall, RpcServer
from maxrm.scheduler.api.subscriptions import JobWaits, PoolWatchers
from maxrm.scheduler.core.events import Asked, Reply
from maxrm.scheduler.core.wiring import REQUEST_HANDLERS
from maxrm.wire.rpc.requests import AwaitJobs, Watch
from maxrm.wire.transport.codec import decode

# Importing one of these adds its answerers and preparers.
_FEATURES = (
    "job_changes",
    "job_queries",
    "pool_status",
    "backups",
    "calendar",
    "administration",
    "retention",
)
for _feature in _FEATURES:
    import_module(f"maxrm.scheduler.api.handlers.{_feature}")

log = logging.getLogger(__name__)

_QUERIES_S = 0.02  # for how long queries are answered before changes get their next turn


class RequestRouter:
    """Changes go to the core as they come. They and all queries are answered after the commit."""

    def __init__(self, desk: RequestContext, door: RpcServer) -> None:
        self._desk, self._door = desk, door
        self._kinds = {
            k.__name__: k for k in (*REQUEST_HANDLERS, *ANSWERERS, *PREPARERS, AwaitJobs, Watch)
        }
        self._undecided: dict[bytes, list[RpcCall]] = {}
        self._queries = QueryQueue()
        self._waits = JobWaits(desk, door)
        self.watchers = PoolWatchers(desk, door)

    @property
    def has_queries(self) -> bool:
        return bool(self._queries)

    def receive(self, visit: RpcCall, decide: Callable[[Asked[Any]], None]) -> None:
        if visit in self._queries:
            self._door.put_off(visit, "pending")
        elif asked := self._guarded(visit, lambda: self._read(visit)):
            self._undecided.setdefault(visit.id, []).append(visit)
            decide(asked)

    def _read(self, visit: RpcCall) -> Asked[Any] | None:
        kind = self._kinds.get(visit.question.name)
        if kind is None:
            raise NewerFormat(
                "the pool's maxrm does not know this request; ask its admin to upgrade"
            )
        request: Any = decode(visit.question.body, kind)
        if kind not in REQUEST_HANDLERS and kind not in PREPARERS:
            self._queries.add(visit, request)
            return None
        asked = Asked(visit.id, visit.user, request)
        if self._desk.problem:
            raise Unavailable(self._desk.problem)
        if kind not in PREPARERS or visit.id in self._desk.core.state.served:
            return asked
        return PREPARERS[kind](self._desk, asked)

    def reply(self, reply: Reply) -> None:
        for visit in self._undecided.pop(reply.id, ()):
            self._door.answer_encoded(visit, reply.answer)

    def fail(self, error: MaxrmError) -> None:
        """Nothing that was asked since the last commit took effect."""
        for id in list(self._undecided):
            self.reply(Reply(id, error))

    def after_commit(self) -> None:
        touched = self._desk.core.state.touched
        if touched:
            self._waits.follow(touched)
            self.watchers.follow(touched)
            touched.clear()
        deadline = time.monotonic() + _QUERIES_S
        while self._queries and time.monotonic() < deadline:
            visit, request = self._queries.pop()
            self._guarded(visit, lambda: self._answer(visit, request))  # noqa: B023 - called at once

    def tick(self) -> None:
        self._waits.expire()
        self.watchers.push()

    def _answer(self, visit: RpcCall, request: Any) -> None:
        if isinstance(request, AwaitJobs):
            self._waits.ask(visit, request)
        elif isinstance(request, Watch):
            self.watchers.ask(visit)
        else:
            value = ANSWERERS[type(request)](self._desk, Asked(visit.id, visit.user, request))
            if isinstance(value, DeferredAnswer):
                value.begin(lambda later: self._door.answer(visit, later))
            else:
                self._door.answer(visit, value)

    def _guarded(self, visit: RpcCall, step: Callable[[], Asked[Any] | None]) -> Asked[Any] | None:
        """These steps change no state, so that a fault in one need not stop the scheduler."""
        try:
            return step()
        except Busy as why:
            self._door.put_off(visit, "busy", str(why) or "it is waiting for its hosts to report")
        except MaxrmError as error:
            self._door.answer(visit, error)
        except Exception as error:
            log.exception("a %s of %s failed", visit.question.name[:50], visit.user)
            self._door.answer(visit, MaxrmError(f"the scheduler failed at this request: {error!r}"))
        return None
