"""Refuses a job that no host could ever run, and tells its user the best that the pool offers."""

from difflib import get_close_matches

from maxrm.model.errors import NotFound, Refused
from maxrm.model.units import format_size
from maxrm.scheduler.core.hosts import Host, HostTable
from maxrm.scheduler.core.placement.constraints import LASTING, NAMED
from maxrm.scheduler.core.placement.selection import filter_hosts
from maxrm.scheduler.core.policy import Demand


def find_host(hosts: HostTable, name: str) -> Host:
    """The host of this name, in any letter case."""
    if host := hosts.by_name.get(name):
        return host
    if host := hosts.by_lower_name.get(name.lower()):
        return host
    near = get_close_matches(name[:100], hosts.by_name, n=1)
    hint = f"did you mean {near[0]}?" if near else "'maxrm hosts' lists them"
    raise NotFound(f"the pool has no host {name!r}; {hint}")


def refuse_impossible(job: Demand, hosts: HostTable) -> None:
    removed: dict[str, int] = {}
    filter_hosts(job, hosts, LASTING, removed)
    fitting, wanted = len(hosts) - sum(removed.values()), job.spec.host_count
    if fitting >= wanted:
        return
    named = filter_hosts(job, hosts, NAMED)
    unmeasured = int((hosts.cpus[named] == 0).sum())
    if fitting + unmeasured >= wanted and (wanted > 1 or unmeasured == named.sum()):
        return  # they may prove to fit
    if fitting:
        have = (
            f"{fitting} of the pool's meet its other needs"
            if removed
            else f"the pool has {fitting}"
        )
        raise Refused(f"the job could never run: it needs {wanted} hosts (--nodes), and {have}")
    culprit = next(reversed(removed))
    names = [constraint.__name__ for constraint in LASTING]
    before = filter_hosts(job, hosts, LASTING[: names.index(culprit)])
    left = [hosts.rows[row] for row in before.nonzero()[0]]
    scope = "no host" if len(left) == len(hosts) else "no host that meets its other needs"
    raise Refused(f"the job could never run: {scope} {_shortfall(culprit, job, left)}")


def _shortfall(constraint: str, job: Demand, hosts: list[Host]) -> str:
    """Finish the sentence "no host ..." for one of the constraints in LASTING."""
    spec, facts = job.spec, [host.facts for host in hosts]
    match constraint:
        case "cpus":
            best = max(facts, key=lambda host: host.cpus)
            return f"has {spec.cpus} CPUs (--cpus); the most is {best.cpus}, on {best.name}"
        case "memory":
            best = max(facts, key=lambda host: host.memory_mib)
            return (
                f"has {format_size(spec.memory_mib or 0)} of memory (--memory); "
                f"the most is {format_size(best.memory_mib)}, on {best.name}"
            )
        case "min_speed":
            best = max(facts, key=lambda host: host.speed)
            return (
                f"has speed {spec.min_speed:g} (--min-speed); "
                f"the fastest is {best.name}, with {best.speed:g}"
            )
        case "gpus":
            most = max(len(host.gpus) for host in facts)
            wanted = "a GPU" if spec.gpus == 1 else f"{spec.gpus} GPUs"
            return f"has {wanted} (--gpus); the most is {most}"
        case "gpu_memory":
            most = max(gpu.memory_mib for host in facts for gpu in host.gpus)
            return (
                f"has {spec.gpus} GPU with {format_size(spec.gpu_memory_mib or 0)} "
                f"(--gpu-memory); the largest has {format_size(most)}"
            )
        case "os":
            systems = {f"{host.os} {host.release}".strip() for host in facts}
            return f"runs {spec.os} (--os); on offer: {_some(systems)}"
        case "arch":
            return f"is {spec.arch} (--arch); on offer: {_some({host.arch for host in facts})}"
        case "tag":
            tags = {tag for host in hosts for tag in host.config.tags}
            return f"has the tag {' and '.join(spec.tags)} (--tag); on offer: {_some(tags)}"
        case "alternatives":
            return "meets one of the alternatives in its requirements"
        case "queue":
            return f"belongs to queue {spec.queue} (--queue)"
        case "host":
            return f"is called {spec.host} (--host)"
        case _:
            return "is left after --exclude"


def _some(words: set[str]) -> str:
    shown = sorted(words - {""})
    return ", ".join(shown[:10]) + (", ..." if len(shown) > 10 else "") or "none"
