"""Bulk output of `maxrm run` against that of `ssh`, between two hosts. They take turns."""

from benchmarks.contenders import Driver
from benchmarks.figures import Figure, Target
from tests.rig import Pool, Rig

BULK_MB, ROUNDS = 200, 3
PREFIXES = {"maxrm run": ["maxrm", "run", "--host", "ws2", "--"], "ssh": ["ssh", "ws2"]}


def measure():
    bulk = ["head", "-c", f"{BULK_MB}000000", "/dev/zero"]
    rates = {name: [] for name in PREFIXES}
    with Rig("ws1", "ws2") as rig:
        Pool(rig).up()
        user = Driver(rig["ws1"], "System")
        for _ in range(ROUNDS + 1):
            for name, prefix in PREFIXES.items():
                rates[name].append(BULK_MB * 1000 / user("command_ms", *prefix, *bulk))
    ours, ssh = (warm for _, *warm in rates.values())
    yield (rival := Figure(f"{BULK_MB} MB of output: ssh", ssh, "MB/s"))
    target = Target(rival.times(0.8), at_least=True, basis="0.8 x ssh")
    yield Figure(f"{BULK_MB} MB of output: maxrm run", ours, "MB/s", [target])
