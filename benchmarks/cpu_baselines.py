"""How much slower common work runs on this CPU when a baseline hides its newer features."""

import json
import os
import subprocess
import sys

from benchmarks.figures import Figure
from maxrm.model.cpus import BASELINES, meets
from maxrm.model.tasks.cpu_baselines import baseline_defaults
from maxrm.system.linux import cpu

ROUNDS = 3
WORK = """
import hashlib, json, timeit, numpy
a, data = numpy.random.default_rng(0).random((600, 600)), bytes(20_000_000)
work = {
    "A product of matrices": lambda: a @ a,
    "NumPy's exp and sort": lambda: numpy.sort(numpy.exp(a)),
    "SHA-256": lambda: hashlib.sha256(data),
    "Plain Python": lambda: sum(i * i for i in range(300_000)),
}
print(json.dumps({name: min(timeit.repeat(f, number=1, repeat=7)) for name, f in work.items()}))
"""


def seconds(baseline):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | baseline_defaults(baseline)
    return json.loads(subprocess.check_output([sys.executable, "-c", WORK], env=environment))


def measure():
    for baseline in (name for name in BASELINES if meets(cpu.flags(), name)):
        rounds = [(seconds(""), seconds(baseline)) for _ in range(ROUNDS)]
        for work in rounds[0][0]:
            ratios = [hidden[work] / native[work] for native, hidden in rounds]
            yield Figure(f"{work}, {baseline}", ratios, "x")
