"""What `run`, `shell` and `xterm` share: running a job interactively, and exiting as it did."""

import os

import click
from msgspec.structs import replace

from maxrm.cli.options.job_flags import BATCH_ONLY
from maxrm.cli.output import print_message
from maxrm.client import Client, JobInfo, JobSpec
from maxrm.client.interactive.interrupted import Interrupted
from maxrm.model.errors import InvalidInput
from maxrm.model.platforms import require_unix

MAXRM_FAILED = 125
NOT_OFFERED = BATCH_ONLY | {"checkpoint-every"}  # the job flags that these verbs lack

x11_option = click.option("-X", "--x11", is_flag=True, help="Show the job's X11 windows here.")


def run_interactively(
    spec: JobSpec, *, pty: bool | None = None, x11: bool = False, no_input: bool = False
) -> int:
    """Run the job on this process's streams, and return the exit status for maxrm."""
    require_unix("an interactive job", "use 'maxrm submit' instead")
    stdin, stdout, stderr = _descriptors(spec)
    spec = replace(spec, input=None, output=None, error=None, append=False)
    try:
        with Client() as client:
            source = None if no_input else stdin
            job = client.run(spec, stdin=source, stdout=stdout, stderr=stderr, pty=pty, x11=x11)
            status = exit_status(job)
            if job.spool:
                from maxrm.cli.staged_results import fetch_quietly

                return status if fetch_quietly(client, job.id) else MAXRM_FAILED
            return status
    except Interrupted as interruption:
        return 128 + interruption.number


def _descriptors(spec: JobSpec) -> list[int]:
    """This process's streams, or the files that the flags name, opened here as a shell would."""
    # Two flags may name one file, and must not overwrite each other.
    writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if spec.append else os.O_TRUNC)
    found = [0, 1, 2]
    for fd, name in enumerate((spec.input, spec.output, spec.error)):
        if name:
            path = os.path.join(spec.folder or "", name)
            try:
                found[fd] = os.open(path, writing if fd else os.O_RDONLY, 0o666)
            except OSError as error:
                verb = "write" if fd else "read"
                raise InvalidInput(f"cannot {verb} {path}: {error.strerror}") from None
    return found


def exit_status(job: JobInfo) -> int:
    """The status that a shell would give. If maxrm ended the job, this prints the reason."""
    status = 128 + job.signal if job.signal else job.exit_code
    outcome = job.attempts[-1].outcome if job.attempts else None
    if outcome in ("completed", "failed") and status is not None:
        return status
    print_message(f"job {job.id} {job.state}" + (f": {job.reason}" if job.reason else ""))
    return status if status and outcome not in ("lost", "abandoned") else MAXRM_FAILED
