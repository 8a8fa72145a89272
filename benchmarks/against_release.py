"""Submit to start and the rate of `true`, for this checkout and for 0.1.0, taking turns."""

from contextlib import ExitStack
from functools import partial

from benchmarks import contenders
from benchmarks.figures import Figure, Target
from benchmarks.short_jobs import JOBS, Comparison
from tests.released.install import installed

RELEASE = "0.1.0"
POOLS = {"one machine": contenders.maxrm_alone, "SSH, movable": contenders.maxrm_over_ssh}
MEASURES = (
    ("Rate", "jobs/s", 5, ["jobs_per_s", JOBS], 0.9),
    ("Submit to start", "ms", 201, ["start_ms"], 1.1),
)


def measure():
    with installed(RELEASE) as release:
        for pool, start in POOLS.items():
            with ExitStack() as stack:
                comparison = Comparison(stack, {RELEASE: partial(start, release), "now": start})
                for what, unit, rounds, call, factor in MEASURES:
                    trials = {name: (name, rounds, call) for name in comparison.drivers}
                    found = comparison.take_turns(trials, warm_up=0)
                    bound = found[RELEASE].times(factor)
                    target = Target(bound, at_least=factor < 1, basis=f"{factor} x {RELEASE}")
                    for name, targets in ((RELEASE, []), ("now", [target])):
                        yield Figure(f"{what}, {pool}: {name}", found[name].samples, unit, targets)
