"""What 500 and 5,000 hosts that report every 5 s cost the monitor master and the scheduler.

The fits, once in five minutes for each host, fall outside this span; `curves` measures them.
"""

import time

from benchmarks.figures import Figure, Target, growth
from benchmarks.process_usage import percents_of_a_core, resident_mb
from benchmarks.simulated_pool import SimulatedPool
from maxrm.wire.messages.monitoring import REPORT_S

FEW, MANY, ROUNDS = 500, 5000, 4


def measure():
    with SimulatedPool(FEW) as few, SimulatedPool(MANY) as many:
        services = {}
        for count, pool in ((FEW, few.start()), (MANY, many.start())):
            services["monitor master", count] = [pool.monitor_master]
            services["scheduler", count] = [pool.scheduler]
        time.sleep(REPORT_S)
        percents = percents_of_a_core(services, ROUNDS, REPORT_S)
        memory = {key: [resident_mb(*group)] for key, group in services.items()}
        assert few.all_are_up() and many.all_are_up()
    for name in ("monitor master", "scheduler"):
        for kind, samples, unit, bound in (
            ("CPU", percents, "% of a core", 50),
            ("memory", memory, "MB", 500),
        ):
            targets = [Target(bound)] * (name == "monitor master")
            large = Figure(f"{MANY:,} hosts: {name}, {kind}", samples[name, MANY], unit, targets)
            yield large
            yield growth(f"hosts: {name}, {kind}", Figure("", samples[name, FEW], unit), large)
