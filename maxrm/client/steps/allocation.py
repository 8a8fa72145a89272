"""The hosts and CPUs that a job has for its steps."""

import errno
import fcntl
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from maxrm.model.errors import InvalidInput
from maxrm.model.jobs import JobInfo
from maxrm.system.linux import step_records

_POLL_S = 0.05
Layout = list[str]  # the host of each rank


class Allocation(NamedTuple):
    job: str
    attempt: int
    hosts: tuple[str, ...]
    cpus: int  # on each host
    here: str | None  # the host that this process is on, if it is inside the job
    records: str | None  # the folder of `step_records`

    def variables(self) -> dict[str, str]:
        """Those with which a program outside the job can start steps in it."""
        own = {"JOB_ID": self.job, "ATTEMPT": self.attempt, "HOSTS": ",".join(self.hosts)}
        own |= {"CPUS": self.cpus, "STEPS": self.records or ""}
        return {f"MAXRM_{name}": str(value) for name, value in own.items()}


def of_job(job: JobInfo, records: str | None) -> Allocation:
    """That of a running job, for a process outside it."""
    attempt = job.attempts[-1]
    return Allocation(job.id, attempt.number, attempt.hosts, attempt.cpus, None, records)


def of_this_process() -> Allocation | None:
    variables = os.environ
    if not (job := variables.get("MAXRM_JOB_ID")):
        return None
    here = variables.get("MAXRM_HOST")
    hosts = tuple((variables.get("MAXRM_HOSTS") or here or "").split(","))
    try:
        attempt, cpus = int(variables.get("MAXRM_ATTEMPT", 0)), int(variables["MAXRM_CPUS"])
    except (KeyError, ValueError):
        raise InvalidInput(
            "the job's MAXRM_ variables were changed, and a step needs them"
        ) from None
    # A step within a rank shares that rank's CPUs, and would otherwise wait for itself.
    records = None if "MAXRM_RANK" in variables else variables.get("MAXRM_STEPS")
    return Allocation(job, attempt, hosts, cpus, here, records)


def await_room(
    allocation: Allocation, lay_out: Callable[[dict[str, int]], Layout | None], cpus: int | None
) -> tuple[int, Layout]:
    """Wait until `lay_out` can place the ranks on the free CPUs, and hold them while this lives.

    Each rank holds `cpus`, or with None its whole host; with 0, nothing is waited for.
    A full disk is waited for, since the hold must be recorded. Returns the step's number too.
    """
    whole = dict.fromkeys(allocation.hosts, allocation.cpus)
    if (layout := lay_out(whole)) is None:
        raise InvalidInput("the step asks for more hosts or CPUs than the job has")
    if not (folder := allocation.records):
        return 0, layout

    def try_to_hold() -> tuple[int, Layout] | None:
        os.makedirs(folder, 0o700, exist_ok=True)
        with open(f"{folder}/numbers", "ab", buffering=0) as numbers:
            fcntl.flock(numbers, fcntl.LOCK_EX)
            held = sum(map(Counter, step_records.running(folder).values()), Counter[str]())
            free = layout if cpus == 0 else lay_out({h: n - held[h] for h, n in whole.items()})
            if free is None:
                return None
            number, ranks = numbers.seek(0, os.SEEK_END), Counter(free).items()
            numbers.write(b".")
            step_records.add(folder, {h: whole[h] if cpus is None else n * cpus for h, n in ranks})
            return number, free

    has_told = False
    while True:
        try:
            if found := try_to_hold():
                return found
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            if not has_told:
                print(f"maxrm: the step waits for room on the disk of {folder}", file=sys.stderr)
            has_told = True
        time.sleep(_POLL_S)
