"""Between a runner and its supervisors. Orders and reports pass as they are, beside these."""

from msgspec import Struct

from maxrm.wire.messages import orders


class SlaveWanted(Struct, frozen=True, tag=True):
    """From inside a user namespace, where the slave's account cannot be told from any other."""

    uid: int


class SlaveOffered(Struct, frozen=True, tag=True):
    """Encloses a link to the slave, if there is one. `pid` is the supervisor's on the host."""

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
