"""The steps that are running in a job, and the CPUs that each holds on each host.

A step has a file that is named after its process, and that counts while the process lives. So a
step that is killed, or that has become its only rank, leaves nothing to clean up.
"""

import json
import os
from contextlib import suppress

from maxrm.system.linux.proc import read_process

FOLDER = ".maxrm-steps"  # in the job's scratch folder, so it moves with the job


def running(folder: str) -> dict[int, dict[str, int]]:
    """The CPUs by host, for each step's process id."""
    found = {}
    for name in filter(str.isdecimal, os.listdir(folder) if os.path.isdir(folder) else ()):
        with suppress(OSError, ValueError):
            if not (process := read_process(int(name))) or process.state == b"Z":
                os.unlink(f"{folder}/{name}")
                continue
            with open(f"{folder}/{name}") as file:
                found[int(name)] = json.load(file)
    return found


def add(folder: str, cpus: dict[str, int]) -> None:
    with open(f"{folder}/{os.getpid()}", "w") as file:
        json.dump(cpus, file)
