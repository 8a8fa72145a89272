"""1,000 separate calls on four workers, from the program's start to its end, beside Dask."""

import sys

from benchmarks.contenders import Driver
from benchmarks.figures import Figure, Target
from tests.rig import Pool, Rig, eventually

ROUNDS = 3
CALLS = """
if __name__ == "__main__":
    with {} as workers:
        futures = [workers.submit(abs, -number) for number in range(1000)]
        assert [future.result() for future in futures] == list(range(1000))
"""
PROGRAMS = {
    "Dask's LocalCluster": "import distributed"
    + CALLS.format("distributed.Client(n_workers=4, threads_per_worker=1, dashboard_address=None)"),
    "Executor, SSH, movable": "import maxrm" + CALLS.format("maxrm.Executor(4, tags=['desk'])"),
}


def measure():
    times_s = {name: [] for name in PROGRAMS}
    with Rig("ws1", "ws2") as rig:
        pool = Pool(rig, hosts={"ws1": {}, "ws2": {"tags": "desk", "cpus": 4}}).up()
        eventually(lambda: pool.host_states()["ws2"] == "available", "a free workstation")
        user = Driver(rig["ws1"], "System")
        for _ in range(ROUNDS):
            for name, source in PROGRAMS.items():
                program = rig.write("calls.py", source)
                times_s[name].append(user("command_ms", sys.executable, str(program)) / 1000)
    dask, ours = (Figure(f"1,000 calls: {name}", each, "s") for name, each in times_s.items())
    yield from (dask, Figure(ours.what, ours.samples, "s", [Target(dask.median, basis="Dask")]))
