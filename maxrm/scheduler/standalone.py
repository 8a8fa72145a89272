"""The one scheduler of a pool, with its journal in SQLite."""

from collections.abc import Callable

from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.master import Master, SchedulerResources
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.journal import Restart
from maxrm.scheduler.store.local_journal import LocalJournal


def run_standalone(
    post: SchedulerResources, history: History, has_etcd: Callable[[], bool]
) -> None:
    """Until SIGTERM, or until the pool has an etcd to move the journal to."""

    def on_tick(_: RequestContext) -> None:
        journal.check()
        if has_etcd():
            raise Restart("the journal is to move to etcd")

    journal = LocalJournal(post.folder, post.deployment, history)
    replica = journal.replica
    Master(post, replica, replica.state.ledger.epoch + 1, on_tick).run()
