"""Hosts as Slurm's nodes, and queues as its partitions."""

from typing import NamedTuple

from maxrm.cli.slurm.jobs import PARTITION
from maxrm.client import Client, HostInfo
from maxrm.model.options.host_ranges import format_hosts


class Partition(NamedTuple):
    name: str
    is_default: bool
    time_limit_s: float | None
    hosts: list[HostInfo]

    @property
    def node_list(self) -> str:
        return format_hosts([host.name for host in self.hosts])


def partitions(client: Client) -> list[Partition]:
    status, hosts = client.status(), client.hosts()
    names = status.queues or (PARTITION,)

    def hosts_of(name: str) -> list[HostInfo]:
        if name not in status.queue_hosts:
            return hosts
        allowed = set(status.queue_hosts[name])
        return [host for host in hosts if host.name in allowed]

    limits_s = status.queue_time_limits_s
    return [Partition(name, name == names[0], limits_s.get(name), hosts_of(name)) for name in names]


def node_state(host: HostInfo) -> str:
    if host.state != "available":
        return {"down": "down", "asleep": "down", "drained": "drained"}.get(host.state, "reserved")
    return "allocated" if host.cpus_in_use >= (host.cpus or 1) else "mixed" if host.jobs else "idle"


def generic_resources(host: HostInfo) -> str:
    return f"gpu:{len(host.gpus)}" if host.gpus else "(null)"


def features(host: HostInfo) -> str:
    return ",".join(host.tags) or "(null)"


def free_memory_mib(host: HostInfo) -> int:
    return round((host.memory_mib or 0) * (1 - (host.memory_percent or 0) / 100))
