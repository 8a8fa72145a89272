"""Passes each call to the handler that `routes.py` names for it."""

import logging
import time
from collections.abc import Callable
from typing import Any

from maxrm.model.errors import MaxrmError, NewerFormat, Unavailable
from maxrm.scheduler.api.busy import Busy
from maxrm.scheduler.api.context import DeferredAnswer, RequestContext
from maxrm.scheduler.api.query_queue import QueryQueue
from maxrm.scheduler.api.routes import PREPARERS, QUERY_HANDLERS, SUBSCRIPTIONS
from maxrm.scheduler.api.server import RpcCall, RpcServer
from maxrm.scheduler.core.events import Asked, Reply
from maxrm.scheduler.core.wiring import REQUEST_HANDLERS
from maxrm.wire.transport.codec import decode

log = logging.getLogger(__name__)

_QUERIES_S = 0.02  # for how long queries are answered before changes get their next turn
_REQUEST_TYPES = {
    kind.__name__: kind for kind in (*REQUEST_HANDLERS, *PREPARERS, *QUERY_HANDLERS, *SUBSCRIPTIONS)
}


class RequestRouter:
    """Changes go to the core at once, and queries are queued. Both are answered after a commit."""

    def __init__(self, context: RequestContext, server: RpcServer) -> None:
        self._context, self._server = context, server
        self._undecided: dict[bytes, list[RpcCall]] = {}
        self._queries = QueryQueue()
        self._subscriptions = {kind: make(context, server) for kind, make in SUBSCRIPTIONS.items()}

    @property
    def has_queries(self) -> bool:
        return bool(self._queries)

    def receive(self, call: RpcCall, decide: Callable[[Asked[Any]], None]) -> None:
        """Route a call. If it is a change, `decide` is called to pass it to the core."""
        if call in self._queries:
            self._server.send_status(call, "pending")
        elif asked := self._guarded(call, lambda: self._decode_and_prepare(call)):
            self._undecided.setdefault(call.id, []).append(call)
            decide(asked)

    def _decode_and_prepare(self, call: RpcCall) -> Asked[Any] | None:
        """The request for the core, or None if the call is a query, which is queued."""
        kind = _REQUEST_TYPES.get(call.question.name)
        if kind is None:
            raise NewerFormat(
                "the pool's maxrm does not know this request; ask its admin to upgrade"
            )
        request: Any = decode(call.question.body, kind)
        if kind not in REQUEST_HANDLERS and kind not in PREPARERS:
            self._queries.add(call, request)
            return None
        asked = Asked(call.id, call.user, request)
        if self._context.problem:
            raise Unavailable(self._context.problem)
        if kind not in PREPARERS or call.id in self._context.core.state.served:
            return asked
        return PREPARERS[kind](self._context, asked)

    def reply(self, reply: Reply) -> None:
        for call in self._undecided.pop(reply.id, ()):
            self._server.answer_encoded(call, reply.answer)

    def fail(self, error: MaxrmError) -> None:
        """Answer every change since the last commit with an error, as none took effect."""
        for id in list(self._undecided):
            self.reply(Reply(id, error))

    def after_commit(self) -> None:
        touched = self._context.core.state.touched
        if touched:
            for subscriptions in self._subscriptions.values():
                subscriptions.jobs_changed(touched)
            touched.clear()
        deadline = time.monotonic() + _QUERIES_S
        while self._queries and time.monotonic() < deadline:
            call, request = self._queries.pop()
            self._guarded(call, lambda: self._answer(call, request))  # noqa: B023 - called at once

    def tick(self) -> None:
        for subscriptions in self._subscriptions.values():
            subscriptions.tick()

    def send_backlog(self) -> bool:
        """Send one page that a subscriber is ready for. Returns False if there was none."""
        return any(each.send_backlog() for each in self._subscriptions.values())

    def _answer(self, call: RpcCall, request: Any) -> None:
        if subscriptions := self._subscriptions.get(type(request)):
            subscriptions.subscribe(call, request)
            return
        value = QUERY_HANDLERS[type(request)](self._context, Asked(call.id, call.user, request))
        if isinstance(value, DeferredAnswer):
            value.begin(lambda later: self._server.answer(call, later))
        else:
            self._server.answer(call, value)

    def _guarded(self, call: RpcCall, step: Callable[[], Asked[Any] | None]) -> Asked[Any] | None:
        """Run a step, and answer the call if it raises.

        A step does not change the core's state, so a fault in one need not stop the scheduler.
        """
        try:
            return step()
        except Busy as why:
            self._server.send_status(
                call, "busy", str(why) or "it is waiting for its hosts to report"
            )
        except MaxrmError as error:
            self._server.answer(call, error)
        except Exception as error:
            log.exception("a %s of %s failed", call.question.name[:50], call.user)
            self._server.answer(
                call, MaxrmError(f"the scheduler failed at this request: {error!r}")
            )
        return None
