"""What a kind of batch system must provide. It only makes commands and reads what they print."""

from typing import Literal, Protocol

from msgspec import Struct

from maxrm.model.pools.config import ClusterConfig
from maxrm.wire.messages.orders import Launch

RECORD = "{record}"  # in a submission's words, stands for the attempt's folder on the cluster

Stage = Literal[
    "waiting", "running", "exited", "cancelled", "time_limit", "memory_limit", "lost", "failed"
]  # fmt: skip


class CommandOutput(Struct, frozen=True):
    """How a command on the login node ended. A negative status is a signal."""

    status: int
    out: str
    err: str
    no_folder: str = ""  # it was not run, for want of this folder


class ListedJob(Struct, frozen=True, kw_only=True):
    """A job, as the batch system lists it."""

    id: str
    stage: Stage
    words: str  # its state, in the system's own terms
    script: str = ""  # the path that was submitted
    exit_code: int | None = None
    signal: int | None = None
    ran_s: float = 0.0
    cpus: int = 0


class SubmitResult(Struct, frozen=True):
    """busy: it is certain that no job was made, and it may be later. unsure: one may have been."""

    verdict: Literal["taken", "refused", "busy", "unsure"]
    text: str  # the job's id if taken, or else the reason


class BatchSubmission(Struct, frozen=True):
    words: list[str]  # the command that submits RECORD/batch
    batch: bytes  # a script that runs `python3 -I RECORD/run.py JOB_ID UNSEEN_CPUS`
    variables: dict[str, str]  # those of the launch that the system does not set itself
    append: bool
    passes_term: bool  # SIGTERM may come to the batch script alone


class BatchSystem(Protocol):
    title: str
    own_variables: tuple[str, ...]  # beginnings of names that no job may inherit from its submitter

    def submission(self, launch: Launch, cluster: ClusterConfig) -> BatchSubmission: ...

    def receipt(self, said: CommandOutput) -> SubmitResult: ...

    def listing(self, user: str) -> list[str]:
        """One command that lists all of the user's jobs, with those that ended lately."""

    def listed(self, text: str) -> list[ListedJob]:
        """Raises ValueError if it cannot be understood: a job left out would count as ended."""

    def cancelling(self, ids: list[str]) -> list[str]: ...

    def cancel_all_command(self, root: str) -> str:
        """A line of sh that cancels every job submitted from under this folder of the home."""
