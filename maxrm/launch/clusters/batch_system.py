"""The interface of a batch system. It only builds commands and parses their output."""

from typing import Literal, Protocol

from msgspec import Struct

from maxrm.model.pools.config import ClusterConfig
from maxrm.wire.messages.orders import Launch

RECORD = "{record}"  # in a submission's words, stands for the attempt's folder on the cluster

Stage = Literal[
    "waiting", "running", "exited", "cancelled", "time_limit", "memory_limit", "lost", "failed"
]  # fmt: skip


class CommandOutput(Struct, frozen=True):
    """How a command on the login node ended. A negative status is a signal.

    Records on the cluster store these fields by name.
    """

    status: int
    out: str
    err: str
    no_folder: str = ""  # the command was not run, because this folder is missing


class ListedJob(Struct, frozen=True, kw_only=True):
    """A job, as the batch system lists it. Records on the cluster store these fields by name."""

    id: str
    stage: Stage
    words: str  # its state, in the system's own terms
    script: str = ""  # the path that was submitted
    exit_code: int | None = None
    signal: int | None = None
    ran_s: float = 0.0
    cpus: int = 0


class SubmitResult(Struct, frozen=True):
    """What became of a submission.

    "busy" means that no job was made, but that a later try may succeed. "unsure" means that a job
    may have been made. Several clusters can share a login node, and a script can choose among
    them. The chosen one is the job's `site`, which is empty for the login node's own.
    """

    verdict: Literal["taken", "refused", "busy", "unsure"]
    text: str  # the job's id if taken, or else the reason
    site: str = ""


class BatchSubmission(Struct, frozen=True):
    """What is needed to submit one attempt."""

    words: list[str]  # the command that submits RECORD/batch
    batch: bytes  # a script that runs `python3 -I RECORD/run.py JOB_ID UNSEEN_CPUS`
    variables: dict[str, str]  # those of the launch that the system does not set itself
    append: bool
    passes_term: bool  # SIGTERM may come to the batch script alone


class BatchSystem(Protocol):
    title: str
    own_variables: tuple[str, ...]  # prefixes of the variables that no job inherits

    def prepare_submission(self, launch: Launch, cluster: ClusterConfig) -> BatchSubmission: ...

    def parse_submit_output(self, output: CommandOutput) -> SubmitResult: ...

    def list_command(self, user: str, site: str) -> list[str]:
        """One command that lists the user's jobs at a site, with those that ended lately."""

    def parse_listing(self, text: str) -> list[ListedJob]:
        """Raises ValueError if it cannot parse the text: a job left out would count as ended."""

    def cancel_command(self, ids: list[str], site: str) -> list[str]: ...

    def cancel_all_command(self, root: str) -> str:
        """A line of sh that cancels every job submitted from under this folder of the home."""
