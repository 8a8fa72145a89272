"""The long fault test. Each seed gets a pool of its own, and an equal share of the faults."""

import json
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from tests.faults.run import HOST_OPTIONS, HOSTS, Run
from tests.migrate.scenarios import guests_lifted
from tests.rig import Rig, why_no_rig


def run_seed(seed, faults, evidence):
    """Returns the run's counts and its violations."""
    with Rig(*HOSTS, "client", **HOST_OPTIONS) as rig, guests_lifted(rig):
        run = Run(rig, seed, lambda line: print(f"{time.time():.0f} seed {seed}{line}", flush=True))
        try:
            with run.submitting():
                run.inject_all(run.draw_faults(faults))
            found = run.verdict(patience_s=600)
        except Exception:
            found = [f"the run did not end: {traceback.format_exc()}"]
        if found:
            keep_evidence(run, found, evidence / f"seed-{seed}")
        return run.summary(), [f"seed {seed}, {violation}" for violation in found]


def keep_evidence(run, found, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for host in run.rig:
        for log in host.disk.glob("var/tmp/maxrm-*/**/*.log"):
            account = log.relative_to(host.disk).parts[2]
            (folder / f"{host.name}-{account}-{log.name}").write_bytes(log.read_bytes())
    marks, logs = run.files("marks"), run.files("logs")
    for name in {violation.partition(":")[0] for violation in found} & marks.keys():
        jobs = [job for job in run.jobs if job["name"] == name]
        copies = [run.images.copies[job["id"]] for job in jobs]
        errors = [logs.get(f"maxrm-{job['id']}.err") for job in jobs]
        details = {"errors": errors, "jobs": jobs, "copies": copies, "marks": marks[name]}
        (folder / f"{name}.json").write_text(json.dumps(details, indent=1))


@click.command(help=__doc__)
@click.option("--faults", default=210, type=click.IntRange(1))
@click.option("--seed", default=1, help="The first seed.")
@click.option("--seeds", default=1, type=click.IntRange(1), help="How many seeds to run.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="How many pools run at once.")
@click.option(
    "--evidence",
    default="fault-evidence",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the logs of a seed with a violation are kept.",
)
def main(faults, seed, seeds, jobs, evidence):
    if reason := why_no_rig():
        sys.exit(reason)
    began, counts, violations = time.monotonic(), Counter(), 0
    run_one = partial(run_seed, faults=-(-faults // seeds), evidence=evidence)
    with ProcessPoolExecutor(jobs) as workers:
        for summary, found in workers.map(run_one, range(seed, seed + seeds)):
            counts.update(summary)
            violations += len(found)
            print(*found, summary, sep="\n", flush=True)
    print(f"{violations} violations in {time.monotonic() - began:.0f} s:", dict(counts))
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
