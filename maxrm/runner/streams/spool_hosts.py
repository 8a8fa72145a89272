"""Reaches the spool from a job's host, through its runner, the launcher and another runner."""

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
    state: str, request: Callable[[BlockingChannel], T | None], *, every: bool, retry_for_s: float
) -> T | None:
    """Call `request` with a channel to each spool host, the master first, until one gives a result.

    With `every`, go on to the other hosts too. If there was no result and some hosts could not be
    reached, all are tried again for `retry_for_s`. The first error is raised after that, or at once
    if retrying cannot help.
    """
    deadline = time.monotonic() + retry_for_s
    while True:
        outcome: T | None = None
        errors: list[MaxrmError] = []
        index, count = 0, 1
        while index < count and (every or outcome is None):
            try:
                with _connect(state) as end:
                    channel = BlockingChannel.on_socket(end)
                    end.settimeout(_ANSWER_S)
                    # The messages call a spool host a keeper, and their names cannot change.
                    channel.send(ChooseKeeper(index))
                    count = channel.receive(Keepers).count
                    end.settimeout(_STALLED_S)
                    outcome = request(channel) or outcome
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
