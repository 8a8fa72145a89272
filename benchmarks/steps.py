"""The start of a step on eight hosts, in turns with a real Slurm's srun on the same hosts."""

import sys

from benchmarks.figures import Figure, Target
from tests.rig import Pool, Rig
from tests.rig.commands import PATH
from tests.rig.slurm import ONE_PARTITION, Slurm

HOSTS, ROUNDS, STEPS = 8, 3, 10
TIMER = f"""#!{sys.executable}
import subprocess, sys, time
for _ in range({STEPS}):
    began = time.perf_counter()
    ranks = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, check=True).stdout.split()
    assert len(set(ranks)) == {HOSTS}, ranks
    print((time.perf_counter() - began) * 1000)
"""


def measure():
    with Rig(*(f"ws{number}" for number in range(1, HOSTS + 1))) as rig:
        Slurm(*rig, partitions=ONE_PARTITION)
        pool = Pool(rig).up()
        rig.write("timer", TIMER, mode=0o755)
        ours = f"{pool.maxrm('slurm-commands').stdout.strip()}:{PATH}"
        contenders = {
            "Slurm's srun": (PATH, "srun"),
            "maxrm's srun": (ours, "srun"),
            "maxrm step": (ours, "maxrm step --"),
        }
        times = {name: [] for name in contenders}
        for _ in range(ROUNDS):
            for name, (path, step) in contenders.items():
                job = f"sbatch -Q -W -N {HOSTS} -o times timer {step} hostname; cat times"
                times[name] += map(float, pool.sh(f"PATH={path}; {job}").split())
    figures = {name: f"A step on {HOSTS} hosts: {name}" for name in times}
    yield (real := Figure(figures["Slurm's srun"], times.pop("Slurm's srun"), "ms"))
    for name, samples in times.items():
        yield Figure(figures[name], samples, "ms", [Target(real.median, basis="Slurm")])
