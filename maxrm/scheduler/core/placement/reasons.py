"""Explains in words which constraints keep a job from every host."""

from maxrm.model.cpus import level_of
from maxrm.model.jobs import Placement
from maxrm.scheduler.core.placement.constraints import LASTING, NAMED, down, passed_over
from maxrm.scheduler.core.placement.selection import filter_hosts
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.state.leader import LeaderState

_WORDS = {
    "passed_over": "unable to start it",
    "can_restore": "unable to restore its image",
    "can_checkpoint": "unable to checkpoint",
    "down": "down or asleep",
    "drained": "drained or set aside",
    "reserved": "reserved, now or before the job would end (see --time)",
    "owner": "in use by the owner, or not known to be idle",
    "owner_expected": "whose owner is expected back before it would end",
    "claimed": "claimed by the owner",
    "free_cpus": "without enough free CPUs",
    "free_memory": "without enough free memory",
    "free_gpus": "without enough free GPUs",
}


def obstacles(core: LeaderState, demand: Demand, placement: Placement) -> str:
    """A text such as "2 hosts without enough free CPUs, 1 reserved", nearest misses first."""
    if not placement.best and (unseen := _never_reported(core, demand)):
        return unseen
    passing = [(name, count) for name, count in placement.removed.items() if name in _WORDS]
    last = list(placement.removed.items())[-1:]
    parts = []
    for name, count in dict(passing + last).items():
        words = _WORDS.get(name, f"ruled out by {name}")
        if name == "can_restore":
            words += _unfit_cpu(core, demand)
        parts.append(f"{count} host{'s' * (count != 1)} {words}")
    text = ", ".join(reversed(parts))
    if (wanted := demand.spec.host_count) > 1:
        ready = placement.hosts - sum(placement.removed.values())
        text = f"it needs {wanted} at once, with {ready} ready; {text}"
    if "passed_over" in placement.removed:
        for host in sorted(core.runners.unreachable.get(demand.user, ()))[:1]:
            text += f" ({host}: {core.runners.links[demand.user, host].problem})"
    return text


def _unfit_cpu(core: LeaderState, demand: Demand) -> str:
    """Names the first host whose CPU cannot take the job's image, if there is one."""
    needs, rules = demand.cpu_needs, (*LASTING, passed_over, down)
    for row in filter_hosts(demand, core.hosts, rules).nonzero()[0]:
        host = core.hosts.rows[row]
        if needs and (objection := needs.objection(host.facts.cpu_flags)):
            level = level_of(host.facts.cpu_flags)
            helps = level and not needs.baseline and level != level_of(needs.flags)
            advice = f"; a job submitted with --cpu-baseline {level} could go there" * bool(helps)
            return f" (the CPU of {host.name} {objection}{advice})"
    return ""


def _never_reported(core: LeaderState, demand: Demand) -> str:
    """Hosts that never reported fail every constraint on hardware, so name the real cause."""
    hosts = core.hosts
    rows = filter_hosts(demand, hosts, NAMED)
    if not rows.any() or hosts.cpus[rows].any():
        return ""
    count = int(rows.sum())
    return f"{count} host{'s' * (count != 1)} down, and never yet heard from"
