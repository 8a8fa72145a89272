"""What a master answers to its spares."""

from maxrm.scheduler import health_probe
from maxrm.scheduler.api.context import RequestContext, answers
from maxrm.scheduler.api.handlers.backups import check_pool_account, read_history
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.store import history_pages
from maxrm.wire.rpc.replication import BlockChecksum, FetchHistory, SumHistory, TakeTrial

answers(FetchHistory)(read_history)


@answers(TakeTrial)
def take_trial(desk: RequestContext, asked: Asked[TakeTrial]) -> list[str]:
    check_pool_account(desk, asked)
    return health_probe.place_test_job(asked.request.round, desk.core.config, desk.core.policies)


@answers(SumHistory)
def sum_history(desk: RequestContext, asked: Asked[SumHistory]) -> list[BlockChecksum]:
    check_pool_account(desk, asked)
    return history_pages.sums(desk.replica.history, asked.request.first_number)
