"""The speed index of one CPU. `python -m maxrm.monitor_slave.speed` prints it.

The work is done in C, so the release of Python matters little, and uses no special instructions.
It is timed in CPU time and the best round counts, so other load on the host does not lower it.
"""

import bz2
import math
import random
import time
from collections.abc import Callable

_ROUNDS = 12
_REFERENCE_S = 0.0025  # the geometric mean of the tasks' times at speed 1


def _tasks() -> list[Callable[[], object]]:
    chance = random.Random(0)
    text = bytes(97 + int(16 * chance.random() ** 2) for _ in range(30_000))
    numbers = [chance.random() for _ in range(20_000)]
    modulus = 2**1024 - 105
    return [
        lambda: bz2.compress(text, 1),
        lambda: pow(modulus // 3, modulus // 7, modulus),
        lambda: sorted(numbers),
    ]


def _cpu_s(task: Callable[[], object]) -> float:
    start = time.thread_time()
    task()
    return max(time.thread_time() - start, 1e-6)


def measure() -> float:
    tasks = _tasks()
    rounds = [[_cpu_s(task) for task in tasks] for _ in range(_ROUNDS)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    return round(_REFERENCE_S / math.pow(math.prod(best), 1 / len(best)), 2)


if __name__ == "__main__":
    print(measure())
