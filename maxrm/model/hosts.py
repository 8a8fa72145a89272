"""What is known of a host: what it is, how it is now, and what is expected of it."""

from typing import Literal

from msgspec import Struct

from maxrm.model.forecast import Outlook

HostState = Literal["available", "owner", "reserved", "drained", "unknown", "asleep", "down"]


class Gpu(Struct, frozen=True, array_like=True):
    name: str
    memory_mib: int
    load_percent: float = 0.0
    memory_used_mib: int = 0


class HostFacts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The measured values that rarely change. Those in the pool file override them."""

    name: str
    ip: str = ""
    os: str = ""  # such as "Linux"
    release: str = ""  # such as "Debian 12"
    arch: str = ""
    cpus: int = 0
    memory_mib: int = 0
    speed: float = 1.0
    gpus: tuple[Gpu, ...] = ()  # names and sizes only
    cpu_flags: tuple[str, ...] = ()  # instruction set extensions, which a moved job may rely on
    mac: str = ""
    checkpoint_problem: str | None = "it has not been probed yet"  # None if checkpoints work
    version: str = ""
    booted_at: float = 0.0
    has_sendmail: bool | None = None


class HostSample(Struct, frozen=True, kw_only=True, array_like=True, gc=False):
    """One report of a host's present state. New fields go at the end."""

    # "claimed" covers a claim, opting out and the hours that the owner keeps. A dedicated host
    # is "absent" unless it is "asleep". "silent" is the master's word for missed reports.
    owner: Literal["absent", "present", "claimed", "unknown", "asleep", "silent"] = "silent"
    reason: str = ""
    sensor: str = ""
    idle_s: float | None = None
    cpu_percent: float = 0.0  # of the whole host, guests included
    guest_cpu_percent: float = 0.0
    memory_percent: float = 0.0
    guest_memory_mib: int = 0
    disk_free_mib: int = 0
    network_mbit_s: float = 0.0
    network_free_mbit_s: float = 0.0
    latency_ms: float = 0.0
    processes: int = 0
    users: tuple[str, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    lend_cpus: int | None = None  # the owner's limits
    lend_memory_mib: int | None = None


class HostReport(Struct, frozen=True, array_like=True, gc=False):
    """From a monitor master to a scheduler. None means unchanged."""

    name: str
    sample: HostSample
    facts: HostFacts | None = None
    outlook: Outlook | None = None


class HostInfo(Struct, frozen=True, kw_only=True, gc=False):
    """A host as clients see it. What has never been measured is None."""

    name: str
    ip: str | None
    os: str | None
    release: str | None
    arch: str | None
    cpus: int | None
    memory_mib: int | None
    speed: float | None
    state: HostState
    reason: str
    cpu_percent: float | None
    memory_percent: float | None
    disk_free_mib: int | None
    network_mbit_s: float | None
    network_free_mbit_s: float | None
    latency_ms: float | None
    processes: int | None
    users: tuple[str, ...]
    idle_s: float | None
    sensor: str
    gpus: tuple[Gpu, ...]
    tags: tuple[str, ...]
    dedicated: bool
    jobs: int
    cpus_in_use: int
    checkpoint_problem: str | None
    uptime_s: float | None
    failures: int  # times it was lost, or could not start a job
    version: str | None
