"""Removes the variables that describe an enclosing job, so that they do not reach another job."""

import os
import re
from collections.abc import Mapping

DEFAULTS = "MAXRM_DEFAULTS"  # lists the variables that the pool chose for the job, with values

_OF_A_JOB = re.compile(
    r"""MAXRM_(JOB_ID|TASK_ID|LINE|VALUE_\w+|CPUS|HOSTS?|DEFAULTS|ATTEMPT|RANK|SIZE|STEPS)
    | PET_(NNODES|NODE_RANK|MASTER_ADDR|MASTER_PORT)
    | NCPUS | SLURMD_\w+ | _CONDOR_SCRATCH_DIR
    | SLURM_(JOB|ARRAY|STEP|SUBMIT|MEM|CPUS?|GPUS|NTASKS|TASKS?|THREADS)(_\w+)?
    | SLURM_(JOBID|STEPID|NODELIST|NNODES|NODEID|NPROCS|PROCID|LOCALID|GTIDS|CLUSTER_NAME)
    | SLURM_(RESTART_COUNT|TMPDIR)
    | PBS_(O|NUM|ARRAY)_\w+
    | PBS_(JOB(ID|NAME|FS|DIR|COOKIE)|ARRAYID|ENVIRONMENT|QUEUE|NP|WALLTIME)
    | PBS_(NODEFILE|GPUFILE|NODENUM|TASKNUM)""",
    re.VERBOSE,
)


def without_enclosing_job(environment: Mapping[str, str]) -> Mapping[str, str]:
    """The environment without the variables that maxrm, Slurm or PBS set for one job alone."""
    if not any(name in environment for name in ("MAXRM_JOB_ID", "SLURM_JOB_ID", "PBS_JOBID")):
        return environment
    defaults = chosen_by_pool(environment)
    # The job's scratch folder and its own commands, such as srun, are removed at its end.
    job = re.escape(environment.get("MAXRM_JOB_ID", ""))
    private = re.compile(rf"/[^:]*/runner/(tmp|scripts)/{job}(/[^:]*)?")
    kept = {
        key: value
        for key, value in environment.items()
        if not (_OF_A_JOB.fullmatch(key) or key in defaults)
        if not private.fullmatch(value)
    }
    if "PATH" in kept:
        kept["PATH"] = ":".join(p for p in kept["PATH"].split(":") if not private.fullmatch(p))
    return kept


def with_defaults_variable(defaults: Mapping[str, str], environment: bytes) -> dict[str, str]:
    """The defaults, and a variable that names those which `environment` does not override."""
    entries = b"\0" + environment
    chosen = (f"{k}={v}" for k, v in defaults.items() if b"\0%b=" % k.encode() not in entries)
    return {**defaults, DEFAULTS: " ".join(chosen)}


def add_defaults(environment: dict[bytes, bytes], defaults: Mapping[str, str]) -> None:
    """Set those of the variables that are unset, and list them as the pool's choice."""
    entries = [
        os.fsencode(f"{k}={v}") for k, v in defaults.items() if k.encode() not in environment
    ]
    environment.update(entry.partition(b"=")[::2] for entry in entries)
    environment[DEFAULTS.encode()] = b" ".join([*entries, environment.get(DEFAULTS.encode(), b"")])


def chosen_by_pool(environment: Mapping[str, str]) -> set[str]:
    """The variables that still have the values which the pool gave them."""
    listed = set(environment.get(DEFAULTS, "").split())
    return {name for name, value in environment.items() if f"{name}={value}" in listed}
