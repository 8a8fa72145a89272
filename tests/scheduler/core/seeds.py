"""Plays the chaos test for a range of seeds: `python -m tests.scheduler.core.seeds 100000`."""

import sys
import time
import traceback
from multiprocessing import Pool
from random import Random

import click

from tests.scheduler.core.test_invariants import play


def fault_of(seed):
    try:
        play(Random(seed))
    except Exception:
        return f"seed {seed} fails:\n{traceback.format_exc(limit=-3)}"
    return None


@click.command(help=__doc__)
@click.argument("count", type=click.IntRange(1))
@click.option("--first", default=0, help="The seed to begin with.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="How many processes play seeds.")
def main(count, first, jobs):
    began, failed = time.monotonic(), 0
    with Pool(jobs) as workers:
        faults = workers.imap(fault_of, range(first, first + count), chunksize=20)
        for done, fault in enumerate(faults, 1):
            if fault:
                failed += 1
                print(fault, flush=True)
            if done % 1000 == 0 or done == count:
                took_s = time.monotonic() - began
                print(f"{failed} of {done} seeds failed, in {took_s:.0f} s", flush=True)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
