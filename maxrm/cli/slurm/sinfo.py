"""Lists partitions and nodes."""

from typing import NamedTuple

from maxrm.cli.slurm.arguments import Arguments
from maxrm.cli.slurm.jobs import PARTITION
from maxrm.cli.slurm.layouts import Field, Layout
from maxrm.client import Client, HostInfo

_OPTIONS = "a:all M:clusters= o:format= O:Format= N:Node h:noheader p:partition= s:summarize"
_DEFAULT = "%9P %.5a %.10l %.6D %.6t %N"
_SUMMARY = "%9P %.5a %.10l %.16F %N"
_BY_NODE = "%8N %.6D %.9P %6t"
_SHORT = {"allocated": "alloc", "mixed": "mix", "drained": "drain", "reserved": "resv"}
_OF_ONE_HOST = "tTcmfG"  # hosts share a line if they are alike in those of these that are shown


class _Row(NamedTuple):
    partition: str
    is_default: bool
    hosts: list[HostInfo]


def node_state(host: HostInfo) -> str:
    if host.state != "available":
        return {"down": "down", "asleep": "down", "drained": "drained"}.get(host.state, "reserved")
    return "allocated" if host.cpus_in_use >= (host.cpus or 1) else "mixed" if host.jobs else "idle"


def _split(row: _Row, of_cpus: bool) -> str:
    """Allocated, idle, other and total."""
    counts = [0, 0, 0]
    for host in row.hosts:
        whole = (host.cpus or 0) if of_cpus else 1
        used = min(host.cpus_in_use, whole)
        counts[0] += used
        counts[1 if host.state == "available" else 2] += whole - used
    return "/".join(map(str, (*counts, sum(counts))))


_FIELDS: dict[str, Field[_Row]] = {
    "P": Field("PARTITION", lambda row: row.partition + "*" * row.is_default, "partition"),
    "R": Field("PARTITION", lambda row: row.partition, "partitionname"),
    "a": Field("AVAIL", lambda row: "up", "available"),
    "l": Field("TIMELIMIT", lambda row: "infinite", "time"),
    "D": Field("NODES", lambda row: len(row.hosts), "nodes"),
    "F": Field("NODES(A/I/O/T)", lambda row: _split(row, False), "nodeaiot"),
    "C": Field("CPUS(A/I/O/T)", lambda row: _split(row, True), "cpusstate"),
    "N": Field("NODELIST", lambda row: ",".join(host.name for host in row.hosts), "nodelist"),
    "n": Field("HOSTNAMES", lambda row: row.hosts[0].name, "nodehost"),
    "T": Field("STATE", lambda row: node_state(row.hosts[0]), "statelong"),
    "t": Field("STATE", lambda row: _SHORT.get(s := node_state(row.hosts[0]), s), "statecompact"),
    "c": Field("CPUS", lambda row: row.hosts[0].cpus or 0, "cpus"),
    "m": Field("MEMORY", lambda row: row.hosts[0].memory_mib or 0, "memory"),
    "f": Field("AVAIL_FEATURES", lambda row: ",".join(row.hosts[0].tags) or "(null)", "features"),
    "G": Field(
        "GRES", lambda row: f"gpu:{n}" if (n := len(row.hosts[0].gpus)) else "(null)", "gres"
    ),
}


def main(words: list[str]) -> None:
    given = Arguments(words, _OPTIONS)
    given.refuse_words()
    usual = _BY_NODE if "Node" in given else _SUMMARY if "summarize" in given else _DEFAULT
    layout = Layout(given, _FIELDS, usual)
    with Client() as client:
        partitions, hosts = client.status().queues or (PARTITION,), client.hosts()
    shown = [_FIELDS[letter] for letter in _OF_ONE_HOST if layout.uses(letter)]
    shown += [_FIELDS["n"]] * ("Node" in given or layout.uses("n"))
    alike: dict[object, list[HostInfo]] = {}
    for host in hosts:
        alike.setdefault(tuple(f.value(_Row("", False, [host])) for f in shown), []).append(host)
    wanted = [name for name in partitions if name in (given.listed("partition") or partitions)]
    rows = (_Row(name, name == partitions[0], some) for name in wanted for some in alike.values())
    heading = [layout.heading()] * ("noheader" not in given)
    for line in (*heading, *dict.fromkeys(map(layout.line, rows))):
        print(line)
