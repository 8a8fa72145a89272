"""Fits a job to a CPU that has more registers than the one on which it started.

A process has set aside room for all registers in two places, each sized for its first CPU.

- glibc's loader saves them on the stack while it binds a function, or finds a thread's variables.
  It keeps the size in a variable, and XSAVE would write past that. A restore raises the variable.
- The kernel saves them on the alternate stack of a signal handler. That cannot be made larger, so
  a job with a small one may go only to CPUs with no further registers.
"""

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from maxrm.migrate.errors import CheckpointError
from maxrm.system.linux import proc
from maxrm.system.linux.proc import Process
from maxrm.system.linux.ptrace import TracedProcess

# SIGSTKSZ, with which programs have long run on every CPU. The largest frame takes under half
# of it, except in a process that asks the kernel for AMX.
SAFE_SIGNAL_STACK_BYTES = 8192

_LOADER = re.compile(r"/ld-(linux-x86-64\.so\.2|2\.\d+\.so)$")
_SAVING_CODE = re.compile(
    rb"\x48\x83\xe4\xc0"  # and $-64, %rsp
    rb"\x48\x2b\x25(?P<offset>.{4})"  # sub size(%rip), %rsp
    rb".{0,80}?\xb8(?P<mask>.{4})\x31\xd2"  # mov $mask, %eax; xor %edx, %edx
    rb".{0,120}?\x0f[\xae\xc7][\x64\xa4]\x24",  # xsave or xsavec, onto the stack
    re.DOTALL,
)
_AMX_TILES = 1 << 18  # in the mask
# The end of the last registers in XSAVE's standard layout, and room for glibc's integer registers.
_BYTES_UP_TO_AVX512, _BYTES_UP_TO_AMX, _SPARE_BYTES = 2688, 11008, 128


class _SavingSite(NamedTuple):
    code: range  # from where the room is set aside to where it is written
    size_at: int
    mask: int  # the sets of registers that are saved


def widen_loader_frames(members: list[Process], host_flags: Collection[str]) -> None:
    """Give the loader of each stopped process room for this host's registers."""
    for process in (each for each in members if each.state != b"Z"):
        with TracedProcess(process.pid) as traced:
            for site in _saving_sites(traced):
                has_amx = site.mask & _AMX_TILES and "amx_tile" in host_flags
                needed = (_BYTES_UP_TO_AMX if has_amx else _BYTES_UP_TO_AVX512) + _SPARE_BYTES
                if int.from_bytes(traced.read(site.size_at, 4), "little") >= needed:
                    continue
                if any(thread.registers.rip in site.code for thread in traced.threads):
                    raise CheckpointError(
                        "this host's CPU has other registers than the job was just about to save"
                    )
                traced.write(site.size_at, needed.to_bytes(4, "little"))


def _saving_sites(process: TracedProcess) -> Iterator[_SavingSite]:
    """The size is private to glibc, so it is found through the instructions that use it."""
    program = os.readlink(f"/proc/{process.pid}/exe")
    mappings = [m for m in proc.mappings(process.pid) if "x" in m.permissions]
    # A static program has the loader's code in itself, for dlopen.
    loaders = [m for m in mappings if _LOADER.search(m.path.removesuffix(proc.DELETED))]
    for mapping in loaders or [m for m in mappings if m.path == program]:
        for found in _SAVING_CODE.finditer(process.read(mapping.start, mapping.size)):
            after_sub = mapping.start + found.end("offset")
            yield _SavingSite(
                range(after_sub, mapping.start + found.end()),
                after_sub + int.from_bytes(found["offset"], "little", signed=True),
                int.from_bytes(found["mask"], "little"),
            )
