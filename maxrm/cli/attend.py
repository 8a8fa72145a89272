"""What `run`, `shell` and `xterm` share: attending a job, and exiting as it did."""

import os

import click

from maxrm.cli.output import complain
from maxrm.client import Client, JobInfo, JobSpec
from maxrm.client.terminal_local import Interrupted

MAXRM_FAILED = 125

x11_option = click.option("-X", "--x11", is_flag=True, help="Show the job's X11 windows here.")


def attend(
    spec: JobSpec, *, pty: bool | None = None, x11: bool = False, no_input: bool = False
) -> int:
    # A closed standard descriptor would be taken by the first socket.
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)
    try:
        with Client() as client:
            job = client.run(spec, stdin=None if no_input else 0, pty=pty, x11=x11)
            status = exit_status(job)
            if job.spool:
                from maxrm.cli.verbs.fetch import bring_back

                return status if bring_back(client, job.id) else MAXRM_FAILED
            return status
    except Interrupted as interruption:
        return 128 + interruption.number


def exit_status(job: JobInfo) -> int:
    """As a shell would give it. An end that the program did not choose is also explained."""
    status = 128 + job.signal if job.signal else job.exit_code
    outcome = job.attempts[-1].outcome if job.attempts else None
    if outcome in ("completed", "failed") and status is not None:
        return status
    complain(f"job {job.id} {job.state}" + (f": {job.reason}" if job.reason else ""))
    return status if status and outcome not in ("lost", "abandoned") else MAXRM_FAILED
