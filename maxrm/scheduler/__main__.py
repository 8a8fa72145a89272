"""python -m maxrm.scheduler STATE_DIR"""

import os
import sys

# The arrays are small; a pool of BLAS threads would only cost memory and start-up time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from maxrm.scheduler.master import Master, Post
from maxrm.scheduler.store.history import HISTORY_FILE, History
from maxrm.scheduler.store.replica import Replica
from maxrm.scheduler.store.sqlite import JOURNAL_FILE, SqliteJournal
from maxrm.wire.serving import Signals, serve


def run(signals: Signals) -> None:
    folder = sys.argv[1]
    post = Post.open(folder, signals)
    journal = SqliteJournal(os.path.join(folder, JOURNAL_FILE))
    replica = Replica(journal, History(os.path.join(folder, HISTORY_FILE)))
    Master(post, replica, replica.state.ledger.epoch + 1).run()


serve("scheduler", run)
