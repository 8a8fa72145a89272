"""The curves and the queue policies on whole real traces, in ../shared/data or $MAXRM_TRACES.

The tests take only the first part of most, for the sake of time.
"""

import os
import time
from pathlib import Path

from benchmarks.figures import Figure, Target
from maxrm.client.replay.forecasts import ForecastReplay
from maxrm.client.replay.simulation import simulate
from maxrm.system.threads import keep_to_one_thread

DATA = Path(os.environ.get("MAXRM_TRACES", Path(__file__).resolve().parents[2] / "shared/data"))


def between(low, high):
    return [Target(low, at_least=True), Target(high)]


def forecasts():
    for name, most in (("bitbrains", 0.49), ("azure", 0.60)):
        score = ForecastReplay(DATA / f"{name}-cpu.csv.gz").score()
        yield Figure(f"Forecast, {name}: error ratio", [score.error_ratio], "", [Target(most)])
        yield Figure("... under the 90% bound", [100 * score.coverage], "%", between(87, 94))
    skill = ForecastReplay(DATA / "office-presence.csv.gz", "presence").score().skill
    yield Figure("Forecast, desks: skill", [skill], "", [Target(0.41, at_least=True)])


def policies():
    results = {}
    for policy in ("easy", "default", "fcfs", "sjf", "ljf"):
        began = time.monotonic()
        result = results[policy] = simulate(DATA / "KTH-SP2.swf.gz", cpus=100, policy=policy)
        took_s = time.monotonic() - began
        mean, longest, slowdown = {
            "easy": (between(114 * 0.97, 114 * 1.03), (), between(92.6 * 0.97, 92.6 * 1.03)),
            "default": ((), [Target(2 * results["easy"].max_wait_s / 3600)], [Target(57)]),
        }.get(policy, ((), (), ()))
        yield Figure(f"KTH, {policy}: mean wait", [result.mean_wait_s / 60], "min", mean)
        yield Figure("... longest wait", [result.max_wait_s / 3600], "h", longest)
        yield Figure("... slowdown", [result.mean_bounded_slowdown], "", slowdown)
        yield Figure("... the run", [took_s], "s", [Target(30)])


def measure():
    if not DATA.is_dir():
        yield Figure("Traces", (), "", absent=f"there is no folder {DATA}")
        return
    keep_to_one_thread()
    yield from forecasts()
    yield from policies()
