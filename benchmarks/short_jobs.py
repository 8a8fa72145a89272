"""Submit to start, a whole short command, and the rate of `true`, for maxrm and every rival.

The contenders take turns within each round, so that a busy moment hurts all alike.
"""

import sys
import time
from contextlib import ExitStack
from functools import partial

from benchmarks import contenders
from benchmarks.figures import Figure, Target

ALONE, SSH, ETCD = "maxrm, one machine", "maxrm, SSH, movable", "maxrm, SSH, movable, etcd"
HYPERQUEUE, SLURM, CONDOR, XARGS = "HyperQueue", "Slurm", "HTCondor", "xargs -P 8"
CONTENDERS = {
    ALONE: contenders.maxrm_alone,
    SSH: contenders.maxrm_over_ssh,
    ETCD: partial(contenders.maxrm_over_ssh, etcd=True),
    HYPERQUEUE: contenders.hyperqueue,
    SLURM: contenders.slurm,
    CONDOR: contenders.condor,
    XARGS: contenders.xargs,
}
JOBS = 2000
_REST_S = 0.03  # for the last job's tidying up to end


class Comparison:
    """Starts the contenders that are installed, and notes why the others are absent."""

    def __init__(self, stack, starters=CONTENDERS):
        self.drivers, self.absent = {}, {}
        for name, start in starters.items():
            try:
                self.drivers[name] = stack.enter_context(start())
            except contenders.Absent as why:
                self.absent[name] = str(why)

    def take_turns(self, trials, *, warm_up):
        """`trials` maps a label to its contender, its number of rounds and the driver's call."""
        samples = {label: [] for label in trials}
        for done in range(-warm_up, max(rounds for _, rounds, _ in trials.values())):
            for label, (name, rounds, call) in trials.items():
                if name in self.drivers and done < rounds:
                    time.sleep(_REST_S)
                    samples[label].append(self.drivers[name](*call))
        return {
            label: Figure(label, samples[label][warm_up:], "", absent=self.absent.get(name, ""))
            for label, (name, _, _) in trials.items()
        }


def _named(measure, unit, found, targets):
    for label, figure in found.items():
        yield Figure(
            f"{measure}: {label}", figure.samples, unit, targets.get(label, ()), figure.absent
        )


def submit_to_start(comparison):
    rounds = {ALONE: 51, SSH: 51, ETCD: 51, HYPERQUEUE: 51, SLURM: 3, CONDOR: 3}
    trials = {name: (name, count, ["start_ms"]) for name, count in rounds.items()}
    found = comparison.take_turns(trials, warm_up=1)
    targets = {
        name: [Target(found[HYPERQUEUE].times(factor), basis=f"{factor} x HyperQueue")]
        for name, factor in ((ALONE, 0.75), (ETCD, 1.25))
    }
    return _named("Submit to start", "ms", found, targets)


def whole_command(comparison):
    run, bare, ssh = "maxrm run -- true", "python -c pass", "ssh host true"
    libraries = "import click, zmq, msgspec"
    trials = {
        f"{run}, one machine": (ALONE, 21, run.split()),
        f"{run}, SSH": (SSH, 21, ["maxrm", "run", "--tag", "desk", "--", "true"]),
        "maxrm submit -- true": (ALONE, 21, ["maxrm", "submit", "--", "true"]),
        "maxrm jobs": (ALONE, 21, ["maxrm", "jobs"]),
        "Python that imports click, pyzmq and msgspec": (
            SSH,
            21,
            [sys.executable, "-c", libraries],
        ),
        bare: (SSH, 21, [sys.executable, "-c", "pass"]),
        ssh: (SSH, 21, ["ssh", "ws2", "true"]),
        "srun true": (SLURM, 11, ["srun", "true"]),
        "condor_run true": (CONDOR, 1, ["condor_run", "true"]),
    }
    found = comparison.take_turns(
        {label: (name, n, ["command_ms", *words]) for label, (name, n, words) in trials.items()},
        warm_up=1,
    )
    both = [
        Target(found[ssh].median, basis="ssh"),
        Target(found[bare].times(5), basis="5 x python"),
    ]
    return _named("Whole command", "ms", found, {k: both for k in found if k.startswith("maxrm")})


def rate(comparison):
    """The slow rivals get fewer jobs, or they alone would take ten minutes."""
    plan = dict.fromkeys((ALONE, ETCD, HYPERQUEUE, XARGS), (JOBS, 3))
    plan |= {ALONE: (JOBS, 5), HYPERQUEUE: (JOBS, 5), CONDOR: (300, 1), SLURM: (48, 1)}
    label = {name: f"{name}, {jobs:,} jobs" for name, (jobs, _) in plan.items()}
    trials = {label[name]: (name, n, ["jobs_per_s", jobs]) for name, (jobs, n) in plan.items()}
    found = comparison.take_turns(trials, warm_up=0)

    def at_least(factor, rival, basis):
        return Target(found[label[rival]].times(factor), at_least=True, basis=basis)

    targets = {
        label[ALONE]: [at_least(1, HYPERQUEUE, HYPERQUEUE), at_least(1 / 3, XARGS, "xargs / 3")],
        label[ETCD]: [at_least(1, HYPERQUEUE, HYPERQUEUE), at_least(10, CONDOR, "10 x HTCondor")],
    }
    return _named("Rate", "jobs/s", found, targets)


def measure():
    with ExitStack() as stack:
        comparison = Comparison(stack)
        rates = list(rate(comparison))  # first, as it leaves every pool warm
        yield from (*submit_to_start(comparison), *whole_command(comparison), *rates)
