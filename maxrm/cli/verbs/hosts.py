"""maxrm hosts: the workstations now."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any, get_args

import click

from maxrm.cli.options.values import SIZE
from maxrm.cli.output import json_option, print_json, print_table
from maxrm.client import Client, HostInfo, NotFound
from maxrm.model.hosts import HostState
from maxrm.model.units import format_duration, format_size, natural_order

SORT_KEYS: dict[str, Callable[[HostInfo], Any]] = {
    "name": lambda host: natural_order(host.name),
    "state": lambda host: get_args(HostState).index(host.state),
    "os": lambda host: natural_order(host.release or host.os or "") or None,
    "arch": lambda host: host.arch,
    "cpus": lambda host: host.cpus,
    "memory": lambda host: host.memory_mib,
    "speed": lambda host: host.speed,
    "gpus": lambda host: len(host.gpus),
    "cpu": lambda host: host.cpu_percent,
    "memory-used": lambda host: host.memory_percent,
    "disk": lambda host: host.disk_free_mib,
    "network": lambda host: host.network_mbit_s,
    "latency": lambda host: host.latency_ms,
    "processes": lambda host: host.processes,
    "users": lambda host: len(host.users),
    "idle": lambda host: host.idle_s,
    "jobs": lambda host: host.jobs,
}
_JSON_NAMES = {
    "memory_mib": "memory",
    "cpu_percent": "cpu",
    "memory_percent": "memory-used",
    "disk_free_mib": "disk",
    "network_mbit_s": "network",
    "latency_ms": "latency",
    "idle_s": "idle",
}


def _sort_key(_: click.Context, __: click.Parameter, text: str) -> str:
    word = text.strip().lower()
    key = _JSON_NAMES.get(word, word)
    if key not in SORT_KEYS:
        raise click.BadParameter(f"cannot sort by {text!r}; choose from {', '.join(SORT_KEYS)}")
    return key


def _shown(value: float | None, form: Callable[[float], str]) -> str | None:
    return None if value is None else form(value)


def _gpus(host: HostInfo) -> str | None:
    cards = (
        f"{gpu.name} {gpu.load_percent:.0f}% "
        f"{format_size(gpu.memory_used_mib)}/{format_size(gpu.memory_mib)}"
        for gpu in host.gpus
    )
    return ", ".join(cards) or None


_COLUMNS: dict[str, Callable[[HostInfo], object]] = {
    "NAME": lambda host: host.name,
    "STATE": lambda host: host.state,
    "OS": lambda host: host.release or host.os,
    "CPUS": lambda host: host.cpus,
    "MEMORY": lambda host: _shown(host.memory_mib, format_size),
    "SPEED": lambda host: _shown(host.speed, "{:.2f}".format),
    "CPU%": lambda host: _shown(host.cpu_percent, "{:.0f}".format),
    "MEM%": lambda host: _shown(host.memory_percent, "{:.0f}".format),
    "JOBS": lambda host: host.jobs,
    "IDLE": lambda host: _shown(host.idle_s, format_duration),
    "SENSOR": lambda host: "dedicated" if host.dedicated else host.sensor or None,
}
_WIDE_COLUMNS: dict[str, Callable[[HostInfo], object]] = {
    "IP": lambda host: host.ip,
    "ARCH": lambda host: host.arch,
    "DISK FREE": lambda host: _shown(host.disk_free_mib, format_size),
    "MBIT/S": lambda host: _shown(host.network_mbit_s, "{:.1f}".format),
    "FREE MBIT/S": lambda host: _shown(host.network_free_mbit_s, "{:.0f}".format),
    "LATENCY": lambda host: _shown(host.latency_ms, "{:.1f}ms".format),
    "PROCESSES": lambda host: host.processes,
    "USERS": lambda host: ",".join(host.users) or None,
    "TAGS": lambda host: ",".join(host.tags) or None,
    "GPUS": _gpus,
}


def _named(hosts: list[HostInfo], patterns: Sequence[str]) -> list[HostInfo]:
    names: set[str] = set()
    for pattern in patterns:
        found = {host.name for host in hosts if fnmatchcase(host.name.lower(), pattern.lower())}
        if not found:
            raise NotFound(f"the pool has no host {pattern!r}; maxrm hosts lists them all")
        names |= found
    return [host for host in hosts if not patterns or host.name in names]


def _has_system(host: HostInfo, system: str) -> bool:
    """`linux`, `debian`, `Debian 12` and `Linux Debian 12` all describe one host."""
    words = f"{host.os or ''} {host.release or ''}".lower().split()
    return system.lower() == "any" or all(word in words for word in system.lower().split())


def _sorted(hosts: list[HostInfo], key: str, reverse: bool) -> list[HostInfo]:
    """Hosts with equal values are in order of name, and those without a value come last."""
    hosts, value = sorted(hosts, key=SORT_KEYS["name"]), SORT_KEYS[key]
    measured = sorted((h for h in hosts if value(h) is not None), key=value, reverse=reverse)
    return measured + [host for host in hosts if value(host) is None]


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--state",
    "states",
    multiple=True,
    type=click.Choice(get_args(HostState), case_sensitive=False),
    help="In this state; may be repeated.",
)
@click.option("--tag", "tags", multiple=True, help="With this tag; may be repeated.")
@click.option("--os", "system", default="any", help="With this OS or release.")
@click.option("--arch", help="With this architecture.")
@click.option("--cpus", type=click.IntRange(0), default=0, help="With at least this many CPUs.")
@click.option("--memory", type=SIZE, default=0, help="With at least this much memory.")
@click.option("--gpus", type=click.IntRange(0), default=0, help="With at least this many GPUs.")
@click.option("--min-speed", type=click.FloatRange(0), default=0, help="At least this fast.")
@click.option(
    "--sort", "key", default="name", callback=_sort_key, metavar="KEY", help=", ".join(SORT_KEYS)
)
@click.option("-r", "--reverse", is_flag=True, help="The largest first.")
@click.option("-w", "--wide", is_flag=True, help="Show every measurement.")
@json_option
def command(
    names: tuple[str, ...],
    states: tuple[str, ...],
    tags: tuple[str, ...],
    system: str,
    arch: str | None,
    cpus: int,
    memory: int,
    gpus: int,
    min_speed: float,
    key: str,
    reverse: bool,
    wide: bool,
    as_json: bool,
) -> None:
    """List the pool's hosts, or those that match NAMES, such as 'ws*'."""
    with Client() as client:
        everyone = client.hosts()
    hosts = [
        host
        for host in _named(everyone, names)
        if (not states or host.state in states)
        and all(tag.lower() in host.tags for tag in tags)
        and _has_system(host, system)
        and (arch is None or arch.lower() == (host.arch or "").lower())
        and (host.cpus or 0) >= cpus
        and (host.memory_mib or 0) >= memory
        and len(host.gpus) >= gpus
        and (host.speed or 0) >= min_speed
    ]
    hosts = _sorted(hosts, key, reverse)
    if as_json:
        print_json(hosts)
        return
    columns = _COLUMNS | (_WIDE_COLUMNS if wide else {})
    rows = ([*(cell(host) for cell in columns.values()), host.reason] for host in hosts)
    print_table([*columns, "REASON"], rows)
