"""What the monitor slave and the desktop watcher cost on an idle workstation.

The host has an X desktop, and as many processes as a desktop has. The tray is not running.
"""

import statistics
import time
from pathlib import Path

import psutil

from tests.monitor_slave.desktops import Xvfb
from tests.monitor_slave.station import Station
from tests.rig import Rig

PROCESSES, SETTLE_S, SPANS, SPAN_S = 400, 12, 4, 10


def cpu_s(pid):
    """Of all its threads, to the nanosecond."""
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def main():
    with Rig("ws1") as rig:
        desktop = Xvfb(rig["ws1"])
        desktop.spawn("sh", "-c", f"for n in $(seq {PROCESSES}); do sleep 600 & done; wait")
        with Station.alone(rig["ws1"]) as station:
            pids = {"slave": station.slave.pid, "watcher": desktop.watch().pid}
            station.reports("absent", sensor="x11")
            time.sleep(SETTLE_S)
            percents = {name: [] for name in pids}
            for _ in range(SPANS):
                before = {name: cpu_s(pid) for name, pid in pids.items()}
                time.sleep(SPAN_S)
                for name, pid in pids.items():
                    percents[name].append(100 * (cpu_s(pid) - before[name]) / SPAN_S)
            memory = {
                n: psutil.Process(pid).memory_full_info().uss / 1e6 for n, pid in pids.items()
            }
    percents["together"] = [sum(span) for span in zip(*percents.values(), strict=True)]
    memory["together"] = sum(memory.values())
    for name, spans in percents.items():
        print(
            f"{name}: {memory[name]:.1f} MB private; {statistics.median(spans):.3f}% of a core "
            f"(median of {SPANS} spans of {SPAN_S} s, {min(spans):.3f} to {max(spans):.3f})"
        )
    print("target: together under 30 MB and 0.1%")


if __name__ == "__main__":
    main()
