"""The messages between a runner and its supervisors.

A supervisor outlives an upgrade, so the tags and fields must stay readable by every release.
"""

from msgspec import Struct

from maxrm.wire.messages import orders


class SlaveWanted(Struct, frozen=True, tag=True):
    """Asks the runner to connect to the monitor slave that runs as this user.

    A supervisor in a user namespace cannot do that itself, since all other accounts look alike
    there.
    """

    uid: int


class SlaveOffered(Struct, frozen=True, tag=True):
    """Carries a socket to the monitor slave, if there is one. `pid` is the supervisor's own."""

    pid: int


class Retiring(Struct, frozen=True, tag=True):
    """The supervisor will take no further attempt."""


AttemptOrder = orders.StopAttempt | orders.SetPaused | orders.CheckpointAttempt | orders.Renew
ToSupervisor = orders.StartAttempt | AttemptOrder | SlaveOffered
FromSupervisor = (
    orders.AttemptStarted
    | orders.AttemptChanged
    | orders.Checkpointed
    | orders.CheckpointFailed
    | orders.AttemptEnded
    | SlaveWanted
    | Retiring
)
