"""What the curves cost a monitor master with 5,000 hosts that each report every 5 s."""

import random
import time

from benchmarks.figures import Figure
from maxrm.monitor_master.curves import ClassCurves

HOSTS, PERIOD_S, BINS = 5000, 5, 13
START = 1_800_000_000


def measure():
    chance = random.Random(1)
    curves = ClassCurves()
    hosts = [f"host{number}" for number in range(HOSTS)]
    present = [chance.random() < 0.3 for _ in hosts]
    per_sample_us, per_round_ms = [], []
    for first in range(START, START + BINS * 300, 300):
        rounds_s = []
        for now in range(first, first + 300, PERIOD_S):
            for changed in chance.sample(range(HOSTS), 10):
                present[changed] = not present[changed]
            loads = [chance.uniform(0, 50) for _ in hosts]
            began = time.process_time()
            for host, load, there in zip(hosts, loads, present, strict=True):
                curves.observe(host, now, load, 30.0, there)
            rounds_s.append(time.process_time() - began)
        per_sample_us.append(sum(rounds_s) / len(rounds_s) / HOSTS * 1e6)
        per_round_ms.append(max(rounds_s) * 1e3)
    yield Figure("Curves: one sample, with its share of the fits", per_sample_us, "us")
    yield Figure("Curves: the round of samples that closes a bin", per_round_ms, "ms")
    for name, call, count in [
        ("outlook", lambda host: curves.outlook(host, now), 500),
        ("forecast", lambda host: curves.forecast(host, now), 50),
        ("quiet hours", lambda _: curves.quiet_start(now), 10),
        ("dump", lambda _: curves.dump(), 3),
    ]:
        taken_ms = []
        for host in hosts[:count]:
            began = time.perf_counter()
            call(host)
            taken_ms.append((time.perf_counter() - began) * 1e3)
        yield Figure(f"Curves: {name}", taken_ms, "ms")
    yield Figure("Curves: stored", [len(curves.dump()) / HOSTS], "bytes a host")
