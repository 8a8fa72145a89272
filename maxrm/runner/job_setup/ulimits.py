"""Gives a job the soft resource limits of its submitter, as far as the host's hard limits allow."""

import math
import resource
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache

from maxrm.model.tasks.ulimits import ULIMITS

# The supervisor may itself fail under a lower limit than this, even if only for a moment.
_SAFE_FROM = {
    "as": math.inf, "cpu": math.inf, "data": math.inf, "fsize": math.inf,
    "nofile": 1024, "nproc": 4096, "stack": 2**20,
}  # fmt: skip


class Ulimits:
    """`wanted` has soft limits by name, with -1 for none."""

    def __init__(self, wanted: Mapping[str, int]) -> None:
        own = _own_limits()
        self._changes = {
            name: soft
            for name, value in wanted.items()
            if name in own
            and value != own[name][0]
            and (soft := min(value, own[name][1], key=_size)) != own[name][0]
        }

    @property
    def need_fork(self) -> bool:
        """Whether only `apply`, in the job's own process, can set some of the limits."""
        return not all(_is_safe(name, soft) for name, soft in self._changes.items())

    def apply(self) -> None:
        _set(self._changes)

    def inherited(self) -> AbstractContextManager[None]:
        """A process started during the block inherits the limits, unless they `need_fork`."""
        return _temporarily({} if self.need_fork else self._changes)

    def for_criu(self) -> AbstractContextManager[None]:
        """Raise the caller's limits meanwhile, so that CRIU has room for all that the job holds.

        A restored process keeps these where the host refuses it the limits that it had.
        """
        own = _own_limits()
        raised = {n: soft for n, soft in self._changes.items() if _size(soft) > _size(own[n][0])}
        return _temporarily(raised | {"nofile": own["nofile"][1]})


@cache
def _own_limits() -> dict[str, tuple[int, int]]:
    return {name: resource.getrlimit(number) for name, number in ULIMITS.items()}


def _size(limit: int) -> float:
    return math.inf if limit < 0 else limit


def _is_safe(name: str, soft: int) -> bool:
    return _size(soft) >= min(_SAFE_FROM.get(name, 0), _size(_own_limits()[name][0]))


def _set(limits: Mapping[str, int]) -> None:
    for name, soft in limits.items():
        with suppress(OSError, ValueError):  # somebody has lowered the hard limit since
            resource.setrlimit(ULIMITS[name], (soft, _own_limits()[name][1]))


@contextmanager
def _temporarily(limits: Mapping[str, int]) -> Iterator[None]:
    _set(limits)
    try:
        yield
    finally:
        _set({name: _own_limits()[name][0] for name in limits})
