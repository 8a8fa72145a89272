"""Waits for hosts, and runs a command here whose `srun` steps go to them."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from maxrm.cli.slurm.arguments import job_options
from maxrm.cli.slurm.sbatch import job_of
from maxrm.client import Client, JobInfo, JobSpec
from maxrm.client.steps import allocation
from maxrm.formats.jobs.slurm_values import parse_count
from maxrm.model.errors import MaxrmError, Refused, TimedOut
from maxrm.model.jobs import split_id
from maxrm.model.options.slurm_options import SBATCH, SBATCH_LETTERS
from maxrm.model.platforms import DEV_NULL
from maxrm.model.tasks.dialects import slurm_variables
from maxrm.system.signals import shell_status

# The job only waits for the command's exit status. It ends too if salloc is killed, whose hold on
# the pipe then goes, or if salloc has not taken hold within a minute.
_JOB = b"""#!/bin/sh
mkfifo "$MAXRM_STEPS.held"
(sleep 60; : >"$MAXRM_STEPS.held") &
read -r status <"$MAXRM_STEPS.held"
kill $! 2>/dev/null
exit "${status:-1}"
"""
_HOLD = (
    "/bin/sh",
    "-c",
    'until [ -p "$MAXRM_STEPS.held" ]; do sleep 0.1; done; cat >"$MAXRM_STEPS.held"',
)


def main(words: list[str]) -> int:
    options = job_options(words, SBATCH | {"immediate": "?"}, SBATCH_LETTERS | {"I": "immediate"})
    command = words or [os.environ.get("SHELL") or "/bin/sh"]
    return run_in_new_job(
        options, command, os.path.basename(command[0]), "quiet" not in dict(options)
    )


def run_in_new_job(
    options: list[tuple[str, str]], command: Sequence[str], name: str, tells: bool
) -> int:
    with Client() as client:
        patience = dict(options).get("immediate")
        timeout_s = None if patience is None else parse_count(patience or "1")
        spec = job_of(client, name, _JOB, [], [x for x in options if x[0] != "immediate"])
        spec = replace(spec, output=DEV_NULL, error=DEV_NULL, movable=False, restart=False)
        id = client.submit(spec).id
        try:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            job = _await_start(client, id, timeout_s)
            if job.ended:
                raise Refused(f"job {id} {job.state}: {job.reason}")
            if tells:
                print(f"salloc: Granted job allocation {id}", file=sys.stderr)
            status = _run(client, job, spec, command)
        except BaseException:
            client.cancel(id)
            raise
    if tells:
        print(f"salloc: Relinquishing job allocation {id}", file=sys.stderr)
    return status


def _await_start(client: Client, id: str, timeout_s: float | None) -> JobInfo:
    with suppress(TimedOut):
        return client.wait_started(id, timeout_s=timeout_s)
    if not client.job(id).host:
        raise Refused("Unable to allocate resources: Requested nodes are busy")
    return client.wait_started(id)


def _run(client: Client, job: JobInfo, spec: JobSpec, command: Sequence[str]) -> int:
    attempt, (held, holding) = job.attempts[-1], os.pipe()

    def hold() -> None:
        with suppress(MaxrmError), open(os.devnull, "w") as null:
            client.exec(job.id, _HOLD, stdin=held, stdout=null.fileno(), stderr=null.fileno())

    holder = threading.Thread(target=hold, daemon=True)
    holder.start()
    with tempfile.TemporaryDirectory(prefix="maxrm-") as records:
        own = allocation.of_job(job, records)
        spec = replace(spec, queue=job.queue, cpus=own.cpus)
        variables = slurm_variables(spec, split_id(job.id)[0], None, job.user, attempt.hosts, 0)
        inherited = {k: v for k, v in os.environ.items() if k not in ("MAXRM_HOST", "MAXRM_RANK")}
        process = subprocess.Popen(command, env=inherited | spec.env | variables | own.variables())
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the command too
        signal.signal(signal.SIGTERM, lambda number, _: process.send_signal(number))
        status = shell_status(process.wait())
    os.write(holding, b"%d\n" % status)
    os.close(holding)
    holder.join(5)
    return status
