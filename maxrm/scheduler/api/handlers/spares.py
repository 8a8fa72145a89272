"""The master's handlers for the requests of its spares."""

from maxrm.scheduler import health_probe
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.api.handlers.backups import check_pool_account
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.store import history_pages
from maxrm.wire.rpc.replication import BlockChecksum, SumHistory, TakeTrial


def run_health_probe(context: RequestContext, asked: Asked[TakeTrial]) -> list[str]:
    check_pool_account(context, asked)
    return health_probe.place_test_job(
        asked.request.round, context.core.config, context.core.policies
    )


def sum_history(context: RequestContext, asked: Asked[SumHistory]) -> list[BlockChecksum]:
    check_pool_account(context, asked)
    return history_pages.sums(context.replica.history, asked.request.first_number)
