"""What a master answers to its spares."""

from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.desk.backups import only_the_account, read_history
from maxrm.scheduler.desk.registry import Desk, answers
from maxrm.scheduler.spare import trial
from maxrm.scheduler.store import history_pages
from maxrm.wire.rpc.replication import BlockChecksum, FetchHistory, SumHistory, TakeTrial

answers(FetchHistory)(read_history)


@answers(TakeTrial)
def take_trial(desk: Desk, asked: Asked[TakeTrial]) -> list[str]:
    only_the_account(desk, asked)
    return trial.take(asked.request.round, desk.core.config, desk.core.policies)


@answers(SumHistory)
def sum_history(desk: Desk, asked: Asked[SumHistory]) -> list[BlockChecksum]:
    only_the_account(desk, asked)
    return history_pages.sums(desk.replica.history, asked.request.first_number)
