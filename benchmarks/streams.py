"""`maxrm run` against `ssh`, between two hosts: a whole short command, and bulk output."""

import statistics
import subprocess
import sys
import time

from tests.rig import Pool, Rig

BULK_MB = 200


def report(pool: Pool, rounds: int, commands: dict[str, list[str]]) -> None:
    """The commands take turns, so that a busy moment hurts all alike."""
    times_ms: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            began = time.perf_counter()
            pool.run(*command, stdout=subprocess.DEVNULL)
            times_ms[name].append((time.perf_counter() - began) * 1000)
    for name, (_, *warm) in times_ms.items():
        print(
            f"{name:28} median {statistics.median(warm):6.0f} ms "
            f"({min(warm):.0f} to {max(warm):.0f}, n={rounds})"
        )


def main() -> None:
    with Rig("ws1", "ws2") as rig:
        pool = Pool(rig).up()
        run, ssh = ["maxrm", "run", "--host", "ws2", "--"], ["ssh", "ws2"]
        short = {"python -c pass": [sys.executable, "-c", "pass"]}
        short |= {"maxrm run -- true": [*run, "true"], "ssh host true": [*ssh, "true"]}
        report(pool, 20, short)
        bulk = ["head", "-c", f"{BULK_MB}000000", "/dev/zero"]
        report(pool, 3, {f"maxrm run, {BULK_MB} MB": run + bulk, f"ssh, {BULK_MB} MB": ssh + bulk})


if __name__ == "__main__":
    main()
