"""Runs the only scheduler of a pool, with its journal in SQLite."""

from collections.abc import Callable

from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.master import Master
from maxrm.scheduler.resources import SchedulerResources
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.journal import Restart
from maxrm.scheduler.store.local_journal import LocalJournal


def run_standalone(
    resources: SchedulerResources, history: History, has_etcd: Callable[[], bool]
) -> None:
    """Lead until SIGTERM, or until the pool has an etcd to move the journal to."""

    def on_tick(_: RequestContext) -> None:
        journal.check()
        if has_etcd():
            raise Restart("the journal is to move to etcd")

    journal = LocalJournal(resources.folder, resources.deployment, history)
    replica = journal.replica
    Master(resources, replica, replica.state.ledger.epoch + 1, on_tick).run()
