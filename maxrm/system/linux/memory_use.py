"""Measures the memory that processes use. A process that has ended counts as using none."""

import os
from contextlib import suppress

from maxrm.system.linux import proc
from maxrm.system.linux.proc import Process


def used_and_mapped_mib(process: Process) -> tuple[float, float]:
    """Its anonymous and shared memory, and its pages of mapped files, which can be dropped."""
    try:
        status = proc.fields(process.pid)
        return _sum_mib(status, b"RssAnon", b"RssShmem"), _sum_mib(status, b"RssFile")
    except (OSError, KeyError):  # it has ended
        return 0.0, 0.0


def memory_files_mib(members: list[Process]) -> float:
    """The size of the open files that live in memory. They count even if nobody maps them."""
    blocks = {}
    for process in members:
        with suppress(OSError):
            for descriptor in proc.descriptors(process.pid):
                if descriptor.target.startswith(("/memfd:", "/dev/shm/")):
                    status = os.stat(descriptor.link)
                    blocks[status.st_dev, status.st_ino] = status.st_blocks
    return sum(blocks.values()) * 512 / 2**20


def proportional_memory_mib(members: list[Process], files_mib: float = 0.0) -> float:
    """The memory in use, with shared pages counted once. It is much slower to read than the sum.

    `files_mib` comes from `memory_files_mib`, and may be the very pages that are mapped as shared.
    """
    private = shared = 0.0
    for process in members:
        try:
            sizes = proc.fields(process.pid, "smaps_rollup")
            private += _sum_mib(sizes, b"Pss_Anon")
            shared += _sum_mib(sizes, b"Pss_Shmem")
        except (OSError, KeyError):  # it has ended, or hides its maps
            private += used_and_mapped_mib(process)[0]
    return private + max(shared, files_mib)


def _sum_mib(fields: dict[bytes, bytes], *names: bytes) -> float:
    return sum(int(fields[name].split()[0]) for name in names) / 1024
