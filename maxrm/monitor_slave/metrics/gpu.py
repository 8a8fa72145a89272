"""Reads NVIDIA GPUs through nvidia-smi, which can be timed out and costs the slave no memory."""

import subprocess
from collections.abc import Callable
from typing import NamedTuple

from maxrm.model.hosts import Gpu

PROGRAM = "nvidia-smi"
_TIMEOUT_S = 20.0


class GpuReading(NamedTuple):
    gpus: tuple[Gpu, ...]
    foreign_percent: float  # the highest load of a card on which no guest computes


def read_gpus(is_guest: Callable[[int], bool]) -> GpuReading:
    """List the cards in nvidia-smi's order. A figure that a card does not give is 0."""
    cards = _query("--query-gpu=uuid,memory.total,utilization.gpu,memory.used,name", 5)
    gpus = {
        uuid: Gpu(name, int(_number(total)), _number(load), int(_number(used)))
        for uuid, total, load, used, name in cards
    }
    busy = any(gpu.load_percent for gpu in gpus.values())
    apps = _query("--query-compute-apps=gpu_uuid,pid", 2) if busy else []
    lent = {uuid for uuid, pid in apps if pid.isdecimal() and is_guest(int(pid))}
    foreign = [gpu.load_percent for uuid, gpu in gpus.items() if uuid not in lent]
    return GpuReading(tuple(gpus.values()), max(foreign, default=0.0))


def _query(question: str, columns: int) -> list[list[str]]:
    result = subprocess.run(
        [PROGRAM, question, "--format=csv,noheader,nounits"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_TIMEOUT_S,
    )
    lines = result.stdout.splitlines() if result.returncode == 0 else []
    rows = [[cell.strip() for cell in line.split(",", columns - 1)] for line in lines]
    return [row for row in rows if len(row) == columns]


def _number(cell: str) -> float:
    return float(cell) if cell.replace(".", "", 1).isdecimal() else 0.0
