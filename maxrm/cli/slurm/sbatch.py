"""Submits a script."""

import sys
import time

from msgspec.structs import replace

from maxrm.cli.slurm.arguments import BadOption, job_options
from maxrm.cli.slurm.jobs import PARTITION
from maxrm.cli.slurm.layouts import moment
from maxrm.client import Client, JobSpec
from maxrm.client.job_files import fit_to_pool, read_sbatch
from maxrm.formats.jobs.text import read_start
from maxrm.model.errors import InvalidInput, Refused
from maxrm.model.options.slurm_options import SBATCH, SBATCH_LETTERS
from maxrm.model.spec import MAX_SCRIPT_BYTES

_OF_THE_COMMAND = ("wrap", "wait", "test-only")


def main(words: list[str]) -> int:
    options = job_options(words, SBATCH, SBATCH_LETTERS)
    given = dict(options)
    if "wrap" in given and words:
        raise InvalidInput("Script arguments not permitted with --wrap option")
    if "wrap" in given:
        name, script = "wrap", f"#!/bin/sh\n{given['wrap']}\n".encode(errors="surrogateescape")
    else:
        name, script = (
            next(iter(words), "sbatch"),
            read_start(next(iter(words), "-"), MAX_SCRIPT_BYTES),
        )
    options = [option for option in options if option[0] not in _OF_THE_COMMAND]
    with Client() as client:
        spec = job_of(client, name, script, words[1:], options)
        if "test-only" in given:
            start_at = client.preview(spec).expected_start_at or time.time()
            print(f"sbatch: Job to start at {moment(start_at)}", file=sys.stderr)
            return 0
        id = client.submit(spec).id
        if "quiet" not in given:
            print(id if "parsable" in given else f"Submitted batch job {id}", flush=True)
        if "wait" not in given:
            return 0
        client.wait(id)
        return max(job.exit_code or int(job.state != "completed") for job in client.jobs(id))


def job_of(
    client: Client, name: str, script: bytes, arguments: list[str], options: list[tuple[str, str]]
) -> JobSpec:
    """Raises Refused for a partition or a feature that the pool lacks."""
    options = [each for each in options if each != ("clusters", "maxrm")]
    try:
        file = read_sbatch(name, script, arguments, options)
    except InvalidInput as error:
        raise error if error.field == "script" else BadOption(str(error)) from None
    is_usual = not client.status().queues
    wishes = (
        w for w in file.wishes if not (is_usual and w.kind == "queue" and PARTITION in w.names)
    )
    (spec,), lacking = fit_to_pool(file._replace(wishes=tuple(wishes)), client)
    if lacking:
        raise Refused(lacking[0].replace("ignored, for ", ""))
    return replace(spec, name=spec.name or name.rpartition("/")[2])
