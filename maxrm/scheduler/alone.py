"""The one scheduler of a pool, with its journal in SQLite."""

import os
from collections.abc import Callable

from maxrm.scheduler.desk.registry import Desk
from maxrm.scheduler.master import Master, Post
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.journal import Restart
from maxrm.scheduler.store.replica import Replica
from maxrm.scheduler.store.sqlite import JOURNAL_FILE, SqliteJournal


def lead_alone(post: Post, history: History, has_etcd: Callable[[], bool]) -> None:
    """Until SIGTERM, or until the pool has an etcd to move the journal to."""

    def on_tick(_: Desk) -> None:
        if has_etcd():
            raise Restart("the journal is to move to etcd")

    replica = Replica(SqliteJournal(os.path.join(post.folder, JOURNAL_FILE)), history)
    Master(post, replica, replica.state.ledger.epoch + 1, on_tick).run()
