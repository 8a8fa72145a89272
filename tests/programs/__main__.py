"""Runs the trials of the real programs, and prints a table of their verdicts."""

import argparse
import math
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed

from tests.programs.catalog import SHARED, all_programs, find_program
from tests.programs.lab import INSTALLED, Lab
from tests.programs.trials import TRIALS, run_trial, trials_of
from tests.rig import why_no_rig


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.programs", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these programs")
    parser.add_argument(
        "--trial", action="append", choices=TRIALS, help="only this trial; may be repeated"
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=4 * len(os.sched_getaffinity(0)),
        metavar="N",
        help="runs at once; by default four for each core, as they mostly sleep",
    )
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    try:
        programs = [find_program(name) for name in arguments.names] or all_programs()
    except LookupError as error:
        parser.error(str(error))
    wanted = arguments.trial or TRIALS
    plan = {program: [t for t in trials_of(program) if t in wanted] for program in programs}
    plan = {program: trials for program, trials in plan.items() if trials}
    if not plan:
        parser.error("none of these programs gets that trial")
    return plan, arguments.jobs


def run_all(plan, jobs):
    """Runs the trials that `plan` lists for each program, and returns their Results."""
    freezes = sum("freeze" in trials for trials in plan.values())
    runs = sum(len(trials) + 1 for trials in plan.values())
    desktops = min(freezes, math.ceil(1.5 * jobs * freezes / runs))
    results, futures = [], []
    # The hosts go first, so that an interrupt does not wait for the jobs on them.
    with ThreadPoolExecutor(jobs) as threads, Lab(desktops=desktops) as lab:
        try:
            for program, trials in plan.items():
                threads.submit(lambda program: lab.plain_run(program).problem(), program)
                futures += [threads.submit(run_trial, lab, program, trial) for trial in trials]
            for future in as_completed(futures):
                results.append(result := future.result())
                count = f"[{len(results)}/{len(futures)}]"
                print(count, f"{result.program}, {result.trial}: {result.verdict}", file=sys.stderr)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
    return sorted(results, key=lambda result: (result.program, list(TRIALS).index(result.trial)))


def table(results):
    """A Markdown table with a row for each program and a column for each trial."""
    verdicts = {(result.program, result.trial): result.verdict for result in results}
    trials = [trial for trial in TRIALS if any(result.trial == trial for result in results)]
    rows = [["program", *trials]]
    for name in dict.fromkeys(result.program for result in results):
        rows.append([name, *(verdicts.get((name, trial), "") for trial in trials)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def main():
    plan, jobs = parse_arguments()
    if reason := why_no_rig():
        sys.exit(reason)
    if not INSTALLED.is_dir():
        print(f"{INSTALLED} is missing; run scripts/test-programs --install.", file=sys.stderr)
    if not SHARED.is_dir():
        print(f"{SHARED} is missing, so its programs are left out.", file=sys.stderr)
    start = time.monotonic()
    results = run_all(plan, jobs)
    bad = [result for result in results if result.verdict != "moved"]
    for result in bad:
        print(f"\n{result.report()}")
    counts = Counter(result.verdict for result in results)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    print(f"\n{table(results)}\n\n{summary}, in {time.monotonic() - start:.0f} s")
    sys.exit(1 if bad else 0)


if __name__ == "__main__":
    main()
