"""Deletes the environments and scripts that only dropped jobs had, a little at a time."""

import time
from collections.abc import Iterator

from maxrm.model.errors import Unavailable
from maxrm.scheduler.core.state.durable import State
from maxrm.scheduler.store.drops import last_drop_id
from maxrm.scheduler.store.expiry import submissions_after
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.sqlite import translate_errors

_STEP_S = 0.01
_BLOBS_PER_DELETE = 50


class BlobSweep:
    """Each scheduler sweeps its own history, once after every run of drops."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._swept_after = 0  # the id of a drop
        self._steps: Iterator[bool] | None = None

    def step(self, state: State) -> None:
        """Sweep for a moment. The history must be fully written. Unavailable is harmless."""
        if self._steps is None:
            if last_drop_id(self._history.database) == self._swept_after:
                return
            self._steps = self._sweep(state)
        deadline = time.monotonic() + _STEP_S
        try:
            while self._steps and time.monotonic() < deadline:
                if not next(self._steps, False):
                    self._steps = None
        except Unavailable:
            self._steps = None
            raise

    def _sweep(self, state: State) -> Iterator[bool]:
        history, database = self._history, self._history.database
        drop_id, copied = last_drop_id(database), self._copies()
        unused = {hash for (hash,) in database.execute("SELECT hash FROM blobs")}
        # The history takes out of this set whatever new jobs use from now on.
        history.unused_blobs = unused = unused - state.ledger.blobs.keys()
        for submission in submissions_after(history, 0):
            unused -= {submission.environment, submission.script}
            yield True
        while unused:
            some = [(unused.pop(),) for _ in range(min(len(unused), _BLOBS_PER_DELETE))]
            with translate_errors(history.path), database:
                database.execute("BEGIN IMMEDIATE")
                if self._copies() != copied:
                    return  # a job that was copied in may need any of them, so it starts again
                database.executemany("DELETE FROM blobs WHERE hash = ?", some)
            yield True
        self._swept_after = drop_id

    def _copies(self) -> tuple[int, int]:
        """A value that changes when jobs are copied in, by this connection or by another."""
        others = self._history.database.execute("PRAGMA data_version").fetchone()[0]
        return self._history.pages_added, others
