"""What has run on this machine, for its owner to see. It never leaves the machine."""

import os
from contextlib import suppress

from msgspec.structs import replace

from maxrm.model.errors import MaxrmError
from maxrm.model.pools.lending import PastGuest
from maxrm.wire import stored

FILE = "guests"
_KEPT = 200
_SAVE_S = 60.0


class GuestHistory:
    """The tasks of an array, and the attempts of a job, share one entry."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, FILE)
        self._entries: dict[tuple[str, str], PastGuest] = {}  # the one last changed comes last
        self._is_saved, self._saved_at = True, -_SAVE_S
        with suppress(OSError, MaxrmError):
            loaded: list[PastGuest] = stored.load(self._path, list[PastGuest])
            self._entries = {(each.user, each.job): each for each in loaded}

    def add(self, visit: PastGuest) -> None:
        visit = replace(visit, job=visit.job.partition(".")[0])
        if earlier := self._entries.pop((visit.user, visit.job), None):
            visit = visit.after(earlier)
        self._entries[visit.user, visit.job], self._is_saved = visit, False
        if len(self._entries) > _KEPT:
            del self._entries[next(iter(self._entries))]

    def newest_first(self) -> tuple[PastGuest, ...]:
        return tuple(reversed(self._entries.values()))

    def save_if_due(self, now: float) -> None:
        if now >= self._saved_at + _SAVE_S and not self._is_saved:
            self._saved_at = now
            self.save()

    def save(self) -> None:
        if not self._is_saved:
            with suppress(OSError):
                stored.save(self._path, list(self._entries.values()), sync=False)
                self._is_saved = True
