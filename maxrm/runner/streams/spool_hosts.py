"""How a job's host reaches the spool: through its runner, the launcher, and a keeper's runner."""

import socket
import time
from collections.abc import Callable
from typing import TypeVar

from maxrm.model.errors import MaxrmError
from maxrm.runner.layout import Layout
from maxrm.runner.streams import rendezvous
from maxrm.wire.channels.blocking import BlockingChannel, ChannelBroken
from maxrm.wire.messages.staging import ChooseKeeper, Keepers

T = TypeVar("T")

_ANSWER_S = 10.0
_STALLED_S = 600.0
_RETRY_S = 1.0


def ask_spool_hosts(
    state: str, errand: Callable[[BlockingChannel], T | None], *, every: bool, patience_s: float
) -> T | None:
    """Run the errand with each keeper, the master first, until one returns something.

    With `every`, go on to the others. If none returned anything and some could not be reached,
    all are tried again for `patience_s`. Then, or if trying cannot help, it raises.
    """
    deadline = time.monotonic() + patience_s
    while True:
        outcome: T | None = None
        errors: list[MaxrmError] = []
        index, count = 0, 1
        while index < count and (every or outcome is None):
            try:
                with _connect(state) as end:
                    talk = BlockingChannel.on_socket(end)
                    end.settimeout(_ANSWER_S)
                    talk.send(ChooseKeeper(index))
                    count = talk.receive(Keepers).count
                    end.settimeout(_STALLED_S)
                    outcome = errand(talk) or outcome
            except MaxrmError as error:
                errors.append(error)
            index += 1
        if outcome is not None or not errors:
            return outcome
        if time.monotonic() > deadline or not any(
            isinstance(each, ChannelBroken) for each in errors
        ):
            raise errors[0]
        time.sleep(_RETRY_S)


def _connect(state: str) -> socket.socket:
    try:
        return rendezvous.connect(Layout(state).root)
    except OSError:
        raise ChannelBroken("the runner is away") from None
