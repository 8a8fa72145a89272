"""The scheduler's one entry: the live service, the spare's trial and the simulator all use it."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from maxrm.model.errors import MaxrmError
from maxrm.model.pool import PoolConfig
from maxrm.scheduler.core.context import HANDLERS, SERVERS, Core, Instruction
from maxrm.scheduler.core.events import Asked, Configured, Elected, Now, Reply
from maxrm.scheduler.core.leading import take_lead, take_up
from maxrm.scheduler.core.policy import Policy
from maxrm.scheduler.core.records import Record, RequestServed
from maxrm.scheduler.core.state import State
from maxrm.wire.transport.codec import encode

# Importing one of these adds its records, its parts of the state and its handlers.
_FEATURES = (
    "standing",
    "reports",
    "outages",
    "restoring",
    "leaving",
    "submissions",
    "changes",
    "dispatch",
    "spools",
    "cron",
    "reservations",
    "budgets",
    "statistics",
    "administration",
    "waking",
)
for _feature in _FEATURES:
    import_module(f"maxrm.scheduler.core.{_feature}")


class Scheduler:
    def __init__(
        self, state: State, config: PoolConfig, policies: Mapping[str, Policy], account: str
    ) -> None:
        """`account` is the user who runs the pool. The first event must be Elected."""
        self.core = Core(state, config, policies, account)

    def handle(self, event: object, now: Now) -> list[Instruction]:
        """What is to be done about an event, in order. Its records are applied already."""
        core = self.core
        core.now, core.instructions = now, []
        if isinstance(event, Asked):
            core.instructions.append(Reply(event.id, self._serve(event)))
            return core.instructions
        if isinstance(event, Elected):
            take_lead(core, event)
            event = Configured(core.config, core.policies)
        if isinstance(event, Configured):
            take_up(core, event)
        for handler in HANDLERS[type(event)]:
            handler(core, event)
        return core.instructions

    def _serve(self, asked: Asked[Any]) -> bytes | MaxrmError:
        core = self.core
        if (earlier := core.state.served.get(asked.id)) is not None:
            return earlier
        try:
            answer = encode(SERVERS[type(asked.request)](core, asked))
        except MaxrmError as error:
            return error
        if any(isinstance(instruction, Record) for instruction in core.instructions):
            core.record(RequestServed(asked.id, answer))
        return answer
