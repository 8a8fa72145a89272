import argparse
import sys
import time

from tests.faults.run import HOSTS, Run
from tests.rig import Rig, why_no_rig


def main():
    parser = argparse.ArgumentParser("python -m tests.faults", description="The long fault test.")
    parser.add_argument("--faults", type=int, default=210)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if reason := why_no_rig():
        sys.exit(reason)
    start = time.monotonic()

    def say(line):
        print(
            f"{time.strftime('%T')} (uptime {time.clock_gettime(time.CLOCK_BOOTTIME):.1f}) {line}",
            flush=True,
        )

    with Rig(*HOSTS, "desk", cron=True, clocks=True) as rig:
        found = ["the run did not end"]
        try:
            run = Run(rig, options.seed, say)
            with run.submitting():
                run.deal(run.cards(options.faults))
            found = run.verdict(patience_s=600)
        finally:
            for name, tail in rig.logs().items() if found else ():
                print(f"--- {name}\n{tail}", file=sys.stderr)
        for name in {violation.partition(":")[0] for violation in found}:
            print(f"--- marks/{name}", *run.marks().get(name, ()), sep="\n", file=sys.stderr)
        print(f"seed {options.seed}, {time.monotonic() - start:.0f} s:", run.summary())
    print(*found, f"{len(found)} violations", sep="\n")
    sys.exit(bool(found))


main()
