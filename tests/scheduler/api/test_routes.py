"""The routing tables are complete, and each entry fits its handler."""

import pkgutil
from importlib import import_module
from typing import Any, get_args, get_type_hints

from maxrm.scheduler.api.routes import PREPARERS, QUERY_HANDLERS, SUBSCRIPTIONS
from maxrm.scheduler.core.wiring import REQUEST_HANDLERS
from maxrm.wire import rpc
from maxrm.wire.rpc.replication import RelayMembership
from maxrm.wire.rpc.requests import Request

ROUTED = [*QUERY_HANDLERS, *SUBSCRIPTIONS, *REQUEST_HANDLERS.keys() | PREPARERS.keys()]


def test_every_request_has_a_route():
    requests = {
        value
        for module in pkgutil.iter_modules(rpc.__path__, f"{rpc.__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, type) and issubclass(value, Request)
    }
    assert requests - set(ROUTED) == {Request, RelayMembership}


def test_no_name_has_two_routes():
    assert len({kind.__name__ for kind in ROUTED}) == len(ROUTED)


def test_each_handler_takes_the_request_that_it_is_listed_for():
    for kind, handler in (QUERY_HANDLERS | PREPARERS).items():
        _, asked, _ = get_type_hints(handler).values()
        (taken,) = get_args(asked)
        assert taken is Any or issubclass(kind, taken), handler
