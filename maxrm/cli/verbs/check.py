import json
import sys
from collections.abc import Iterator

import click
from msgspec.structs import replace

from maxrm.cli.output import json_option, jsonable, print_table, printable
from maxrm.model.pools.config import HostConfig, PoolConfig
from maxrm.model.units import format_duration, format_size


@click.command("check")
@click.argument("file", default="resources.xml")
@json_option
def command(file: str, as_json: bool) -> None:
    """Validate a pool file, and print what it means. It contacts no host."""
    from maxrm.client.management.lifecycle import check_pool_file

    config = check_pool_file(file)
    if as_json:
        _print_json(config)
        return
    for line in _sentences(config):
        print(printable(line))
    print()
    headings = ["HOST", "ROLE", "IP", "OS", "CPUS", "MEMORY", "SPEED", "TAGS", "ALSO"]
    print_table(headings, [_row(host, config) for host in config.hosts])
    print("A dash is measured on the host.")


def _print_json(config: PoolConfig) -> None:
    """Print host by host. A range of hosts shares its list of tags, which is encoded once."""
    indent = 2 if sys.stdout.isatty() else None
    outline = json.dumps(jsonable(replace(config, hosts=())), indent=indent)
    head, _, tail = outline.partition('"hosts": []')
    margin = "\n    " if indent else ""
    encoded: dict[int, str] = {}
    print(head, '"hosts": [', sep="", end="")
    for index, host in enumerate(config.hosts):
        if id(host.tags) not in encoded:
            encoded[id(host.tags)] = json.dumps(host.tags)
        text = margin + json.dumps(jsonable(replace(host, tags=())), indent=indent).replace(
            "\n", margin
        )
        text = text.replace('"tags": []', f'"tags": {encoded[id(host.tags)]}')
        print("," * bool(index), text, sep="", end="")
    print(margin[:-2], "]", tail, sep="")


def _row(host: HostConfig, config: PoolConfig) -> list[object]:
    roles = dict.fromkeys(config.schedulers, "spare, ") | {config.schedulers[0]: "master, "}
    return [
        host.name,
        roles.get(host.name, "") + ("dedicated" if host.dedicated else "desktop"),
        host.ip,
        host.release or host.os,
        host.cpus,
        host.memory_mib and format_size(host.memory_mib),
        host.speed,
        ",".join(host.tags),
        _details(host, "arch", "gpus", "mac", "owner", "department", "rate"),
    ]


def _details(entry: object, *fields: str) -> str:
    """Those of the fields that are set, in the pool file's words."""
    parts = []
    for field in fields:
        value = getattr(entry, field)
        name = field.removesuffix("_s").removesuffix("_mib").replace("_", "-")
        if value is True:
            parts.append(name)
        elif field.endswith("_mib"):
            parts.append(f"{name} {format_size(value)}")
        elif isinstance(value, tuple):
            parts += [f"{name} {' '.join(value)}"] if value else []
        elif value is not None and value is not False:
            shown = f"{value:.12g}" if isinstance(value, float) else value
            parts.append(f"{name} {format_duration(value) if field.endswith('_s') else shown}")
    return ", ".join(parts)


def _weights(weights: dict[str, float]) -> str:
    return "".join(f", {name} weighs {weight:g}" for name, weight in weights.items())


def _sentences(config: PoolConfig) -> Iterator[str]:
    owner, count = config.owner, len(config.hosts)
    yield f"Pool {config.name}: {count} host{'s' * (count != 1)}, ports from {config.port}."
    spares = ", ".join(config.schedulers[1:])
    yield f"Scheduler: {config.schedulers[0]}, " + (f"then {spares}." if spares else "no spare.")
    load = "" if owner.cpu_percent is None else f" with the load under {owner.cpu_percent:g}%"
    yield (
        f"Desktops are lent after {format_duration(owner.idle_s)} idle{load}; "
        f"guests leave {format_duration(owner.grace_s)} after the owner is back."
    )
    if owner.open_patterns:
        yield "Everyone may see when owners are at their desks."
    yield f"A job that is cut off from the scheduler runs on for {format_duration(config.lease_s)}."
    images = format_size(config.image_cap_mib)
    yield f"State lies under {config.state_dir or '/var/tmp'}, with up to {images} of checkpoints."
    yield f"Placement: policy {config.policy}{_weights(config.weights)}."
    half_life = format_duration(config.half_life_s)
    yield f"Priority: past use halves in {half_life}{_weights(config.priority_weights)}."
    yield f"Hosts reboot by: {' '.join(config.reboot_command)}"
    if more := _details(config, "monitor_by", "etcd_endpoints", "admins", "wake_on_lan"):
        yield f"Also: {more}."
    if config.rate or config.currency:
        yield f"A CPU hour at speed 1 costs {config.rate:g} {config.currency}".rstrip() + "."
    for kind, entries in (
        ("Group", config.groups),
        ("Queue", config.queues),
        ("Limits of", config.limits),
        ("Cluster", config.clusters),
    ):
        for entry in entries:
            first, *rest = entry.__struct_fields__
            yield f"{kind} {getattr(entry, first) or 'all users'}: {_details(entry, *rest)}."
