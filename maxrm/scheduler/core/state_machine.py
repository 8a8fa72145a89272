"""The core's one entry point, for the master, a spare's health check and the simulator alike."""

from collections.abc import Mapping
from typing import Any

from maxrm.model.errors import MaxrmError
from maxrm.model.pools.config import PoolConfig
from maxrm.scheduler.core.events import Asked, Configured, Elected, Now, Reply
from maxrm.scheduler.core.leadership import become_leader, reconfigure
from maxrm.scheduler.core.policy import Policy
from maxrm.scheduler.core.state.durable import State
from maxrm.scheduler.core.state.leader import Instruction, LeaderState
from maxrm.scheduler.core.state.records import Record, RequestServed
from maxrm.scheduler.core.wiring import EVENT_HANDLERS, REQUEST_HANDLERS
from maxrm.wire.transport.codec import encode


class Scheduler:
    def __init__(
        self, state: State, config: PoolConfig, policies: Mapping[str, Policy], account: str
    ) -> None:
        """`account` is the user who runs the pool. The first event must be Elected."""
        self.core = LeaderState(state, config, policies, account, EVENT_HANDLERS)

    def handle(self, event: object, now: Now) -> list[Instruction]:
        """Return the instructions that follow from an event, in order.

        The records among them have been applied to the state already.
        """
        core = self.core
        core.now, core.instructions = now, []
        if isinstance(event, Asked):
            core.instructions.append(Reply(event.id, self._serve(event)))
            return core.instructions
        if isinstance(event, Elected):
            become_leader(core, event)
            event = Configured(core.config, core.policies)
        if isinstance(event, Configured):
            reconfigure(core, event)
        core.handle(event)
        return core.instructions

    def _serve(self, asked: Asked[Any]) -> bytes | MaxrmError:
        core = self.core
        if (earlier := core.state.served.get(asked.id)) is not None:
            return earlier
        try:
            answer = encode(REQUEST_HANDLERS[type(asked.request)](core, asked))
        except MaxrmError as error:
            return error
        if any(isinstance(instruction, Record) for instruction in core.instructions):
            core.record(RequestServed(asked.id, answer))
        return answer
