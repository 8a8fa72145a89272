"""An attempt's record, which is a folder in the user's home on the cluster.

This module makes the files that go into a record, and turns a record into a report.
"""

import json
import os
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from maxrm.launch.clusters.batch_system import (
    BatchSubmission,
    BatchSystem,
    CommandOutput,
    ListedJob,
    SubmitResult,
)
from maxrm.launch.clusters.session import as_sent, source_of
from maxrm.model.jobs import Outcome
from maxrm.wire.messages.orders import AttemptChanged, AttemptEnded, AttemptKey, Launch

UNSURE_S = 600.0  # by then a submission that was never answered has surely not arrived

# These describe the submitter's machine, and would mislead a cluster that leaves them unset.
_LOCAL = ("MODULE", "LMOD", "_LM", "__LMOD", "_ModuleTable", "LOADEDMODULES", "BASH_FUNC_module")


class NodeExitStatus(Struct, frozen=True):
    """How the program ended, as `on_node.py` writes it into the record."""

    code: int | None = None
    signal: int | None = None
    problem: str = ""  # why the program did not start
    ran_s: float = 0.0
    cpu_s: float = 0.0
    memory_mib: int = 0
    ended_at: float | None = None


class ClusterRecord(Struct, frozen=True):
    """The notes in a record. Each field but `age_s` has the name of its file."""

    age_s: float
    answer: CommandOutput | None = None  # the output of the submit command
    claim: str | None = None  # the id of the job that has begun to run it
    status: NodeExitStatus | None = None
    stop: Literal["cancelled", "migrated", "lost", "evicted"] | None = None
    verdict: ListedJob | None = None  # the last listing, kept since the system forgets ended jobs


def name_of(key: AttemptKey) -> str:
    return f"{key[0]}-{key[1]}"


def key_of(name: str) -> AttemptKey:
    job, _, attempt = name.partition("-")
    return job, int(attempt)


def files_of(launch: Launch, submission: BatchSubmission, system: BatchSystem) -> dict[str, str]:
    """The files of a new record. The user's command is only in `job`, which no shell reads."""
    pairs = (entry.partition("=") for entry in launch.environment.decode("latin-1").split("\0"))
    unwanted = (*_LOCAL, *system.own_variables)
    inherited = {key: value for key, _, value in pairs if key and not key.startswith(unwanted)}
    given = {as_sent(key): as_sent(value) for key, value in submission.variables.items()}
    if launch.cluster and launch.cluster.named and launch.dialect == "slurm":
        given.pop("MAXRM_CPUS", None)  # the script's directives say how many
    else:
        inherited = launch.defaults | inherited
    paths = {name: getattr(launch, name) for name in ("folder", "input", "output", "error")}
    job = {name: path and as_sent(path) for name, path in paths.items()} | {
        "command": [as_sent(word) for word in launch.command],
        "interpreter": None if launch.script is None else _interpreter_of(launch.script),
        "inherited": inherited,
        "given": given,
        "umask": launch.umask,
        "append": submission.append,
        "passes_term": submission.passes_term,
        "cpus": launch.cpus,
        "node_file": "PBS_NODEFILE" if launch.dialect == "pbs" else None,
    }
    return {
        "batch": submission.batch.decode("latin-1"),
        "job": json.dumps(job),
        "run.py": source_of("on_node"),
        "script": (launch.script or b"").decode("latin-1"),
    }


def _interpreter_of(script: bytes) -> list[str]:
    line = script.partition(b"\n")[0]
    words = line[2:].strip().split(None, 1) if line.startswith(b"#!") else []
    return [word.decode("latin-1") for word in words] or ["/bin/sh"]


def submit_result_of(
    record: ClusterRecord, listed: ListedJob | None, system: BatchSystem
) -> SubmitResult:
    """A job that is listed or has run was accepted, whatever the submit command printed."""
    if id := record.claim or (listed and listed.id):
        return SubmitResult("taken", id)
    if record.answer is None:
        return SubmitResult("unsure", "its submission has not been answered")
    if record.answer.no_folder:
        folder = os.fsdecode(record.answer.no_folder.encode("latin-1"))
        return SubmitResult(
            "refused", f"it has no folder {folder}; name one of its own with --chdir"
        )
    return system.parse_submit_output(record.answer)


def report_of(
    key: AttemptKey,
    record: ClusterRecord,
    listed: ListedJob | None,
    system: BatchSystem,
    cluster: str,
) -> AttemptChanged | AttemptEnded:
    """The report for the scheduler. `listed` is from a good listing, or is the saved `verdict`."""
    result = submit_result_of(record, listed, system)
    if result.verdict == "unsure" and record.age_s < UNSURE_S:
        return AttemptChanged(*key, started=False, note=f"on its way to {cluster}: {result.text}")
    if result.verdict == "unsure":
        return AttemptEnded(*key, record.stop or "lost", detail=result.text)
    if result.verdict != "taken":
        detail = f"{system.title} refused it: {result.text}"
        return AttemptEnded(*key, record.stop or "not_started", detail=detail)
    label = f"{system.title} job {result.text}"
    if listed and listed.stage in ("waiting", "running"):
        note = f"{label} on {cluster}: {listed.words}"
        return AttemptChanged(*key, record.claim is not None, ran_s=listed.ran_s, note=note)
    return _ending(key, record, listed, label)


def _ending(
    key: AttemptKey, record: ClusterRecord, listed: ListedJob | None, label: str
) -> AttemptEnded:
    status = record.status
    if status is None:
        exited = listed if listed and listed.stage == "exited" else None
        status = NodeExitStatus(
            exited.exit_code if exited else None,
            exited.signal if exited else None,
            ran_s=listed.ran_s if listed else 0.0,
            cpu_s=listed.ran_s * listed.cpus if listed and record.claim else 0.0,
        )
    outcome: Outcome
    if record.stop and status.code != 0:
        outcome, detail = record.stop, ""
    elif listed and listed.stage not in ("waiting", "running", "exited"):
        # The pool's outcomes for limits mean the job's own, and this may be one of the cluster's.
        outcome = "failed"
        if listed.stage in ("cancelled", "lost"):
            outcome = "cancelled" if listed.stage == "cancelled" else "lost"
        detail = f"{label} ended: {listed.words}"
    elif status.problem:
        outcome, detail = "not_started", status.problem
    elif listed and record.claim is None and status.code != 0:
        outcome = "not_started"
        detail = f"{label} failed at once; its node needs python3 and your home folder"
    elif status.code is None and status.signal is None:
        outcome, detail = "failed", f"{label} is gone, and left no exit status"
    else:
        outcome, detail = "completed" if status.code == 0 else "failed", ""
    ended = AttemptEnded(
        *key, outcome, status.code, status.signal, detail, ended_at=status.ended_at
    )
    return replace(ended, ran_s=status.ran_s, cpu_s=status.cpu_s, peak_memory_mib=status.memory_mib)
