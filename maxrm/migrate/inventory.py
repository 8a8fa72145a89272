"""What the processes of a job have open and mapped, read from the namespace's own /proc."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from maxrm.system.linux import proc
from maxrm.system.linux.proc import Descriptor, Mapping, Process


class Inventory(NamedTuple):
    processes: list[Process]  # without zombies
    descriptors: list[Descriptor]
    mappings: list[Mapping]
    unreadable: list[Process]  # those whose files in /proc may not be read

    def one_descriptor_of_each(self, kind: str) -> Iterator[Descriptor]:
        """One descriptor for each open object whose name starts with `kind`, such as "socket:"."""
        return iter({d.target: d for d in self.descriptors if d.target.startswith(kind)}.values())

    def paths(self) -> set[str]:
        """The paths of the files that are open or mapped."""
        names = {d.target for d in self.descriptors} | {m.path for m in self.mappings}
        return {name for name in names if name.startswith("/")}

    def working_folders(self) -> list[str]:
        return list(dict.fromkeys(os.readlink(f"/proc/{p.pid}/cwd") for p in self.processes))

    def memory_bytes(self) -> int:
        """The private memory that an image must hold, at the least."""
        statuses = [proc.fields(process.pid) for process in self.processes]
        sizes = (status.get(key, b"0") for status in statuses for key in (b"RssAnon", b"VmSwap"))
        return 1024 * sum(int(size.split()[0]) for size in sizes)


def take_inventory(members: list[Process]) -> Inventory:
    """Read what the processes hold. A process that ends meanwhile is left out."""
    found = Inventory([], [], [], [])
    for process in members:
        try:
            if process.state != b"Z":
                descriptors, mappings = proc.descriptors(process.pid), proc.mappings(process.pid)
                found.processes.append(process)
                found.descriptors.extend(descriptors)
                found.mappings.extend(m for m in mappings if m.path.startswith("/"))
        except PermissionError:
            found.unreadable.append(process)
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found
