"""What an idle workstation pays for being in a pool of maxrm, of HTCondor or of Slurm.

maxrm's host has an X desktop, and as many processes as a desktop has. The tray, which replaces the
watcher, runs on a second desktop. Of the rivals, only what a mere worker needs is counted.
"""

import time
from contextlib import ExitStack
from importlib.util import find_spec

import psutil

from benchmarks import contenders
from benchmarks.figures import Figure, Target
from benchmarks.process_usage import percents_of_a_core, private_mb, resident_mb
from tests.monitor_slave.desktops import Xvfb
from tests.monitor_slave.harness import MonitoredHost
from tests.rig import Rig

PROCESSES, SETTLE_S, SPANS, SPAN_S = 400, 12, 3, 10
OURS, TRAY = "maxrm, slave and watcher", "maxrm, the tray"
RIVALS = {
    "HTCondor": (contenders.condor, ("master", "startd", "procd", "shared_port"), "condor_"),
    "Slurm": (contenders.slurm, ("slurmd", "munged"), ""),
}


def workstation(stack, host, start_sensor):
    """Starts a monitor slave and a sensor, and returns both processes once they have connected."""
    desktop = Xvfb(host)
    monitored = stack.enter_context(MonitoredHost.alone(host))
    sensor = start_sensor(desktop)
    monitored.reports("absent", sensor="x11")
    return [psutil.Process(each.pid) for each in (monitored.slave, sensor)]


def measure():
    groups, absent = {}, {}
    with ExitStack() as stack:
        rig = stack.enter_context(Rig("ws1", "ws2"))
        rig["ws1"].spawn("sh", "-c", f"for n in $(seq {PROCESSES}); do sleep 600 & done; wait")
        groups[OURS] = workstation(stack, rig["ws1"], Xvfb.watch)
        if find_spec("PySide6"):
            groups[TRAY] = workstation(stack, rig["ws2"], lambda x: x.spawn("maxrm", "tray"))[1:]
        else:
            absent[TRAY] = "run pip install '.[gui]' in the clone"
        for name, (start, daemons, prefix) in RIVALS.items():
            try:
                running = stack.enter_context(start()).host.processes()
            except contenders.Absent as why:
                absent[name] = str(why)
                continue
            groups[name] = [p for p in running if p.name().removeprefix(prefix) in daemons]
            assert groups[name], running
        time.sleep(SETTLE_S)
        percents = percents_of_a_core(groups, SPANS, SPAN_S)
        memory = {name: [private_mb(*group)] for name, group in groups.items()}
        resident = {name: [resident_mb(*group)] for name, group in groups.items()}
    for kind, samples, unit, bound in (
        ("private memory", memory, "MB", 30),
        ("resident memory", resident, "MB", None),
        ("CPU", percents, "% of a core", 0.1),
    ):
        for name in (OURS, TRAY, *RIVALS):
            targets = [Target(bound)] if bound and name == OURS else []
            why = absent.get(name, "")
            yield Figure(f"Idle {kind}: {name}", samples.get(name, ()), unit, targets, why)
