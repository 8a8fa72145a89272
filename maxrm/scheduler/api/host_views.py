"""Hosts as clients see them."""

from maxrm.model.hosts import HostInfo, HostState
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.state.leader import LeaderState


def host_state(core: LeaderState, host: Host) -> tuple[HostState, str]:
    """The state that is shown for a host, and the reason for it."""
    sample = host.sample
    if sample.owner == "silent":
        return "down", sample.reason or "it does not report"
    if sample.owner == "asleep":
        return "asleep", sample.reason
    if host.drained is not None:
        return "drained", host.drained
    if host.set_aside:
        return "drained", f"set aside for now: {host.set_aside}"
    if sample.owner in ("present", "claimed"):
        return "owner", sample.reason
    if sample.owner == "unknown":
        return "unknown", sample.reason
    if host.reserved:
        return "reserved", host.reserved
    link = core.runners.links.get((core.account, host.name))
    return "available", link.problem if link else ""


def uptime_s(core: LeaderState, host: Host) -> float | None:
    booted_at = host.facts.booted_at
    return max(round(core.now.wall - booted_at), 0) if host.up and booted_at else None


def host_info(core: LeaderState, host: Host) -> HostInfo:
    facts, sample, up = host.facts, host.sample, host.up
    state, reason = host_state(core, host)
    return HostInfo(
        name=host.name,
        ip=facts.ip or None,
        os=facts.os or None,
        release=facts.release or None,
        arch=facts.arch or None,
        cpus=facts.cpus or None,
        memory_mib=facts.memory_mib or None,
        speed=facts.speed if facts.version or host.config.speed else None,
        state=state,
        reason=reason,
        cpu_percent=sample.cpu_percent if up else None,
        memory_percent=sample.memory_percent if up else None,
        disk_free_mib=sample.disk_free_mib if up else None,
        network_mbit_s=sample.network_mbit_s if up else None,
        network_free_mbit_s=sample.network_free_mbit_s if up else None,
        latency_ms=sample.latency_ms if up else None,
        processes=sample.processes if up else None,
        users=sample.users if up else (),
        idle_s=sample.idle_s if up else None,
        sensor=sample.sensor,
        gpus=sample.gpus or facts.gpus,
        tags=host.config.tags,
        dedicated=host.config.dedicated,
        jobs=host.jobs,
        cpus_in_use=host.cpus_in_use,
        checkpoint_problem=facts.checkpoint_problem,
        uptime_s=uptime_s(core, host),
        failures=core.state.ledger.failures.get(host.name, 0),
        version=facts.version or None,
    )
