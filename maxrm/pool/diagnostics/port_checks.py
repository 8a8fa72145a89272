"""Whether a host reaches the schedulers' ports, and if not, whether a firewall is the cause."""

from collections.abc import Iterator

from maxrm.model.pools.deployment import (
    ETCD_CLIENT_PORT,
    ETCD_PEER_PORT,
    LAUNCHER_PORT,
    MONITOR_PORT,
    SCHEDULER_PORT,
)
from maxrm.model.pools.reports import Finding
from maxrm.pool.diagnostics.checked_pool import CheckedPool
from maxrm.pool.diagnostics.system_checks import passed

Listening = dict[str, tuple[int, ...]]  # the ports at which each host's services listen


def ports_needed_by(checked: CheckedPool, host: str) -> Iterator[tuple[str, str, int]]:
    """The scheduler hosts, their addresses and the ports that users and the slave there need."""
    offsets, record = [SCHEDULER_PORT, LAUNCHER_PORT], checked.record
    if record and host in record.host_classes:
        offsets.append(MONITOR_PORT + record.os_classes.index(record.host_classes[host]))
    for scheduler, address in checked.address.schedulers.items() if checked.shared else ():
        yield from ((scheduler, address, checked.address.port + offset) for offset in offsets)
    etcd = record.etcd.shared.members if record and record.etcd else {}
    offsets = [ETCD_CLIENT_PORT] * (host in checked.schedulers) + [ETCD_PEER_PORT] * (host in etcd)
    for member, address in etcd.items():
        yield from ((member, address, checked.address.port + offset) for offset in offsets)


def is_blocked(
    checked: CheckedPool, host: str, closed: dict[str, str], listening: Listening
) -> bool:
    """Whether the host could not reach a port at which a service listens."""
    unreachable = _unreachable(checked, host, closed)
    return any(_blocked(ports, listening.get(name, ())) for name, ports in unreachable.items())


def port_findings(
    checked: CheckedPool, host: str, closed: dict[str, str], listening: Listening
) -> list[Finding]:
    findings = []
    for scheduler, unreachable in _unreachable(checked, host, closed).items():
        if blocked := _blocked(unreachable, listening.get(scheduler, ())):
            ports = " ".join(map(str, blocked))
            detail = (
                f"a firewall keeps it from port {ports} of {scheduler} ({unreachable[blocked[0]]})"
            )
            remedy = (
                f"have TCP port {ports} opened on {scheduler} (ufw allow {blocked[0]}/tcp), choose "
                'open ones with <pool port="...">, or give that host an IP="..." that all reach'
            )
        elif checked.address.port in unreachable:
            detail = f"no scheduler listens on port {checked.address.port} of {scheduler}"
            remedy = f"see what is said of {scheduler}, and run 'maxrm up'"
        else:
            continue
        findings.append(Finding(check="ports", verdict="problem", detail=detail, remedy=remedy))
    if not findings and any(ports_needed_by(checked, host)):
        return [passed("ports", "it reaches the schedulers")]
    return findings


def _unreachable(
    checked: CheckedPool, host: str, closed: dict[str, str]
) -> dict[str, dict[int, str]]:
    """For each scheduler's host, the ports that `host` could not reach, and why."""
    unreachable: dict[str, dict[int, str]] = {}
    for scheduler, address, port in ports_needed_by(checked, host):
        if why := closed.get(f"{address}:{port}"):
            unreachable.setdefault(scheduler, {})[port] = why
    return unreachable


def _blocked(unreachable: dict[int, str], listening: tuple[int, ...]) -> list[int]:
    return [port for port in unreachable if port in listening]
