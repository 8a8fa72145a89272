"""Measures the CPU time and memory of running processes."""

import time
from pathlib import Path


def cpu_s(process):
    """The CPU time of all its threads, to the nanosecond."""
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def percents_of_a_core(groups, spans, span_s):
    """For each named group of psutil processes, what it used in each span."""

    def totals():
        return {name: sum(map(cpu_s, group)) for name, group in groups.items()}

    percents = {name: [] for name in groups}
    for _ in range(spans):
        before = totals()
        time.sleep(span_s)
        for name, after in totals().items():
            percents[name].append(100 * (after - before[name]) / span_s)
    return percents


def resident_mb(*processes):
    return sum(process.memory_info().rss for process in processes) / 1e6


def peak_resident_mb(process):
    """The most that the process has ever had."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def private_mb(*processes):
    return sum(process.memory_full_info().uss for process in processes) / 1e6
