"""200,000 jobs of `true`, or $MAXRM_BENCH_SOAK, on one machine: does anything keep growing?

Most are tasks of arrays; one in twenty is submitted by itself. The pool's processes and state
folder are looked at after each tenth, and the second half's growth is judged.
"""

import os
import time

from benchmarks.contenders import maxrm_alone
from benchmarks.figures import Figure, Target
from benchmarks.process_usage import resident_mb

JOBS, PARTS = int(os.environ.get("MAXRM_BENCH_SOAK", 200_000)), 10
HISTORY = "disk, the history"
UNITS = {"memory": "MB", "threads": "", "descriptors": "", "disk, all else": "MB", HISTORY: "MB"}


def look(host):
    processes = host.processes("maxrm")
    processes = [p for p in processes if "-c" not in p.cmdline()]  # less the driver
    files = [path for path in host.path("/var/tmp").glob("maxrm-*/**/*") if path.is_file()]
    history_mb = sum(p.stat().st_size for p in files if p.name.startswith("history")) / 1e6
    return {
        "memory": resident_mb(*processes),
        "threads": sum(process.num_threads() for process in processes),
        "descriptors": sum(process.num_fds() for process in processes),
        "disk, all else": sum(path.stat().st_size for path in files) / 1e6 - history_mb,
        HISTORY: history_mb,
    }


def measure():
    looks, rates = [], []
    with maxrm_alone() as user:
        for _ in range(PARTS):
            singles = JOBS // PARTS // 20
            user("run_singly", singles)
            rates.append(user("jobs_per_s", JOBS // PARTS - singles))
            time.sleep(1)
            looks.append(look(user.host))
    yield Figure("Soak: rate", rates, "jobs/s")
    for name, unit in UNITS.items():
        values = [each[name] for each in looks]
        yield Figure(f"Soak: {name}", values, unit)
        first, second = max(values[: PARTS // 2]), max(values[PARTS // 2 :])
        grown = [100 * (second / first - 1)]
        yield Figure("... the second half's peak over the first's", grown, "%", [Target(10)])
    yield Figure("Soak: history", [looks[-1][HISTORY] * 1e6 / JOBS], "bytes a job")
