"""Declines the first image of a move if the job would rewrite most of it before the second."""

from collections.abc import Callable

from msgspec.structs import replace

from maxrm.wire.messages.orders import CheckpointAttempt, CheckpointFailed
from maxrm.wire.transport.loop import Loop, Timer

_LOOK_S = 0.1
_MOST_REWRITTEN = 0.5


class PredumpCheck:
    """It watches the job's memory from the loop, so an owner never waits for it."""

    def __init__(
        self,
        loop: Loop,
        go_ahead: Callable[[CheckpointAttempt], object],
        decline: Callable[[CheckpointFailed], object],
    ) -> None:
        self._loop, self._go_ahead, self._decline = loop, go_ahead, decline
        self._timer: Timer | None = None

    def begin(self, order: CheckpointAttempt, pids: list[int]) -> None:
        from maxrm.migrate.rewrite_rate import RewriteRate

        rate = RewriteRate(pids)

        def look() -> None:
            rate.look()
            self._timer = self._loop.call_later(_LOOK_S, decide)

        def decide() -> None:
            if rate.share_within(order.useful_for_s) > _MOST_REWRITTEN:
                reason = "it rewrites its memory faster than that could be copied"
                self._decline(CheckpointFailed(order.job, order.attempt, reason, "rewritten"))
            else:
                self._go_ahead(replace(order, useful_for_s=0.0))

        self._timer = self._loop.call_later(_LOOK_S, look)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
