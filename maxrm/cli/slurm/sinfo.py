"""Lists partitions and nodes."""

import time
from collections.abc import Callable

from maxrm.cli.slurm import nodes
from maxrm.cli.slurm.arguments import Arguments
from maxrm.cli.slurm.layouts import Field, Layout, duration
from maxrm.cli.slurm.nodes import Partition, node_state
from maxrm.client import Client, HostInfo
from maxrm.model.options.host_ranges import parse_hosts

_OPTIONS = """
    a:all M:clusters= e:exact o:format= O:Format= l:long N:Node n:nodes= h:noheader p:partition=
    r:responding S:sort= t:states= s:summarize hide local noconvert
"""
_DEFAULT = "%9P %.5a %.10l %.6D %.6t %N"
_LONG = "%9P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
_SUMMARY = "%9P %.5a %.10l %.16F %N"
_BY_NODE = "%{}N %.6D %.9P %6t"
_BY_NODE_LONG = "%{}N %.6D %.9P %.11T %.4c %.8z %.6m %.8d %.6w %.8f %20E"
_SHORT = {"allocated": "alloc", "mixed": "mix", "drained": "drain", "reserved": "resv"}


def _short_state(host: HostInfo) -> str:
    return _SHORT.get(node_state(host), node_state(host))


def _time_limit(row: Partition) -> str:
    return duration(row.time_limit_s, short=True) if row.time_limit_s else "infinite"


def _split(row: Partition, of_cpus: bool) -> list[int]:
    """Allocated, idle, other and total."""
    counts = [0, 0, 0]
    for host in row.hosts:
        whole = (host.cpus or 0) if of_cpus else 1
        used = min(host.cpus_in_use, whole)
        counts[0] += used
        counts[1 if host.state == "available" else 2] += whole - used
    return [*counts, sum(counts)]


def _slashed(counts: list[int]) -> str:
    return "/".join(map(str, counts))


def _of_host(
    heading: str, value: Callable[[HostInfo], object], name: str, letter: str
) -> Field[Partition]:
    return Field(heading, lambda row: value(row.hosts[0]), name, letter)


# Hosts share a line if they are alike in those of these fields that are shown.
_OF_A_HOST = [
    _of_host("HOSTNAMES", lambda host: host.name, "nodehost", "n"),
    _of_host("NODE_ADDR", lambda host: host.ip or host.name, "nodeaddr", "o"),
    _of_host("STATE", node_state, "statelong", "T"),
    _of_host("STATE", _short_state, "statecompact", "t"),
    _of_host("REASON", lambda host: host.reason or "none", "reason", "E"),
    _of_host("CPUS", lambda host: host.cpus or 0, "cpus", "c"),
    _of_host("S:C:T", lambda host: f"{host.cpus or 0}:1:1", "socketcorethread", "z"),
    _of_host("SOCKETS", lambda host: host.cpus or 0, "sockets", "X"),
    _of_host("MEMORY", lambda host: host.memory_mib or 0, "memory", "m"),
    _of_host("FREE_MEM", nodes.free_memory_mib, "freemem", "e"),
    _of_host("AVAIL_FEATURES", nodes.features, "features", "f"),
    _of_host("ACTIVE_FEATURES", nodes.features, "features_act", "b"),
    _of_host("GRES", nodes.generic_resources, "gres", "G"),
]
_FIELDS: list[Field[Partition]] = [
    *_OF_A_HOST,
    Field("PARTITION", lambda row: row.name + "*" * row.is_default, "partition", "P"),
    Field("PARTITION", lambda row: row.name, "partitionname", "R"),
    Field("TIMELIMIT", _time_limit, "time", "l"),
    Field("NODES", lambda row: len(row.hosts), "nodes", "D"),
    Field("NODES(A/I)", lambda row: _slashed(_split(row, False)[:2]), "nodeai", "A"),
    Field("NODES(A/I/O/T)", lambda row: _slashed(_split(row, False)), "nodeaiot", "F"),
    Field("CPUS(A/I/O/T)", lambda row: _slashed(_split(row, True)), "cpusstate", "C"),
    Field("NODELIST", lambda row: row.node_list, "nodelist", "N"),
    # A pool has no settings for the rest, so they are as in a Slurm that leaves them unset.
    Field("CLUSTER", lambda row: "N/A", "cluster", "V"),
    Field("AVAIL", lambda row: "up", "available", "a"),
    Field("DEFAULTTIME", lambda row: "n/a", "defaulttime", "L"),
    Field("JOB_SIZE", lambda row: "1-infinite", "size", "s"),
    Field("ROOT", lambda row: "no", "root", "r"),
    Field("OVERSUBSCRIBE", lambda row: "NO", "oversubscribe", "h"),
    Field("GROUPS", lambda row: "all", "groups", "g"),
    Field("CORES", lambda row: 1, "cores", "Y"),
    Field("THREADS", lambda row: 1, "threads", "Z"),
    Field("TMP_DISK", lambda row: 0, "disk", "d"),
    Field("WEIGHT", lambda row: 1, "weight", "w"),
]


def main(words: list[str]) -> None:
    given = Arguments(words, _OPTIONS)
    given.refuse_words()
    with Client() as client:
        partitions = nodes.partitions(client)
    layout = Layout(given, _FIELDS, _usual_format(given, partitions))
    letters = {field.letter for field in layout.shown()} | ({"n"} if "Node" in given else set())
    telling = [field for field in _OF_A_HOST if field.letter in letters]
    rows = []
    for partition in partitions:
        alike: dict[object, list[HostInfo]] = {}
        for host in _chosen(partition, given):
            alone = partition._replace(hosts=[host])
            alike.setdefault(tuple(field.value(alone) for field in telling), []).append(host)
        rows += [partition._replace(hosts=hosts) for hosts in alike.values()]
    layout.sort(rows, given.listed("sort"))
    if "noheader" not in given:
        if "long" in given:
            print(time.ctime())
        print(layout.heading())
    for line in dict.fromkeys(map(layout.line, rows)):
        print(line)


def _usual_format(given: Arguments, partitions: list[Partition]) -> str:
    if "Node" in given:
        width = max([9, *(len(host.name) for each in partitions for host in each.hosts)])
        return (_BY_NODE_LONG if "long" in given else _BY_NODE).format(width)
    return _SUMMARY if "summarize" in given else _LONG if "long" in given else _DEFAULT


def _chosen(partition: Partition, given: Arguments) -> list[HostInfo]:
    if partition.name not in (given.listed("partition") or [partition.name]):
        return []
    names = parse_hosts(given.value("nodes")) if "nodes" in given else None
    states = {state.lower() for state in given.listed("states")} - {"all"}
    return [
        host
        for host in partition.hosts
        if names is None or host.name in names
        if not states or states & {node_state(host), _short_state(host)}
        if "responding" not in given or node_state(host) != "down"
    ]
