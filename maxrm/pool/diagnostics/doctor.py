"""`maxrm doctor`: tests each host of a pool, and gives remedies."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from maxrm import __version__
from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.pools.deployment import (
    ETCD_CLIENT_PORT,
    ETCD_PEER_PORT,
    LAUNCHER_PORT,
    MONITOR_PORT,
    SCHEDULER_PORT,
    JournalOrigin,
    PoolAddress,
)
from maxrm.model.pools.reports import Finding
from maxrm.model.programs import JUPYTER, VNC_VIEWER
from maxrm.model.units import format_moment
from maxrm.pool import agent_protocol, embedded
from maxrm.pool.deploy import join
from maxrm.pool.deploy.down import own_record, resolve_pool_name, routes_of_record
from maxrm.pool.diagnostics.cpu_classes import cpu_findings
from maxrm.pool.diagnostics.image_routes import image_findings
from maxrm.pool.diagnostics.system_checks import optional_programs, passed
from maxrm.pool.pool_file_check import check_pool_file
from maxrm.pool.scheduler_queries import ask_status, why_nobody_leads
from maxrm.pool.ssh import remote
from maxrm.pool.ssh.routes import ConfirmKeys, SshRoutes
from maxrm.pool.state import journal_loss, memberships, record_files
from maxrm.pool.state.record import Record, new_record
from maxrm.pool.state.state_folders import JournalPresence
from maxrm.system.accounts import account_name
from maxrm.wire.journal_files import LOST

_CLOCK_TOLERANCE_S = 2.0


@dataclass
class _CheckedPool:
    address: PoolAddress
    root: str | None
    hosts: dict[str, bool]  # whether each is dedicated
    schedulers: tuple[str, ...]
    shared: bool
    record: Record | None  # if the pool is the caller's own
    account: str = ""  # the account that runs it, if the caller does not
    is_new: bool = False  # it has never been started


def diagnose(
    pool: str | None = None,
    file: str | None = None,
    progress: Callable[[str], None] = lambda line: None,
    confirm_keys: ConfirmKeys | None = None,
) -> list[Finding]:
    """Run every check on every host of a pool, or of a pool file whose pool need not be up."""
    with suppress(Refused):  # the checks below say better why a host cannot be used
        pool = resolve_pool_name(None if file else pool, file, confirm_keys)
    checked, routes = _pool_to_check(pool, file, confirm_keys)
    with routes:
        progress(f"Examining {len(checked.hosts)} host{'s' * (len(checked.hosts) != 1)}")
        results, problems = routes.each(
            lambda host: _check_host(checked, routes, host), checked.hosts
        )
        image_routes = image_findings(routes, list(results), checked.address.port)
        listening = {host: examined.listening for host, (examined, _) in results.items()}
        # A service that was still starting may have begun to listen after a host tried its port.
        if blocked := [h for h in results if _is_blocked(checked, h, results[h][0], listening)]:
            progress("Trying the closed ports again")
            results |= routes.each(lambda host: _check_host(checked, routes, host), blocked)[0]
    holdings = {host: examined.holdings for host, (examined, _) in results.items()}
    of_the_pool = list(_journal_findings(checked, holdings, listening))
    of_the_pool.append(optional_programs([JUPYTER, VNC_VIEWER], "your own PATH"))
    baseline = checked.record.config.cpu_baseline if checked.record else ""
    cpus = cpu_findings({host: examined for host, (examined, _) in results.items()}, baseline)
    findings: list[Finding] = []
    for host in checked.hosts:
        if host in problems:
            own = [_unusable_finding(problems[host], checked.is_new)]
        else:
            examined, own = results[host]
            own += [*_port_findings(checked, host, examined.closed, listening), *examined.findings]
        if checked.is_new:
            own = [finding for finding in own if finding.check != "services"]
        own += [image_routes[host]] if host in image_routes else []
        own += [cpus[host]] if host in cpus and checked.shared else []
        own += of_the_pool if host == checked.schedulers[0] else []
        findings += [replace(finding, host=host) for finding in own]
    return findings


def _journal_findings(
    checked: _CheckedPool,
    holdings: dict[str, JournalPresence],
    listening: dict[str, tuple[int, ...]],
) -> Iterator[Finding]:
    """Check that the pool has its journal, and that it still knows a caller who has joined."""
    record, entry = checked.record, memberships.find_entry(checked.address.name)
    if entry is None:
        return
    # The doctor may be checking an edited file, which says nothing of where the journal is now.
    record = record and record_files.find_record(checked.address.name)
    is_gone = record is not None and journal_loss.looks_lost(record, holdings)
    listens = any(checked.address.port in listening.get(host, ()) for host in checked.schedulers)
    may_answer = listens if checked.shared else memberships.may_be_up(entry)
    status = ask_status(entry.membership, 3.0) if may_answer else None
    reason = why_nobody_leads(entry.membership) if may_answer and not status else ""
    for detail, _, remedy in (alarm.partition("; ") for alarm in (status.alarms if status else ())):
        yield Finding(check="etcd", verdict="problem", detail=detail, remedy=remedy)
    if status and is_gone:
        detail = (
            "the journal's files have been deleted, and only the running services still have it"
        )
        remedy = "run 'maxrm admin backup FILE' now, then 'maxrm down', 'up' and 'admin restore'"
        yield Finding(check="journal", verdict="problem", detail=detail, remedy=remedy)
    elif is_gone or reason == LOST:
        detail = "the journal is lost, and the queue with it"
        remedy = f"run 'maxrm up' to begin a new one, and then {journal_loss.RESTORE}"
        yield Finding(check="journal", verdict="problem", detail=detail, remedy=remedy)
    elif status and status.journal_lost_at:
        detail = f"the journal was lost, and begun anew at {format_moment(status.journal_lost_at)}"
        remedy = f"{journal_loss.RESTORE}; the hosts keep the lost jobs' images for 30 days"
        yield Finding(check="journal", verdict="warning", detail=detail, remedy=remedy)
    elif status:
        yield passed("journal", "the scheduler has it")
    elif may_answer and not reason and record is None:
        detail = "the scheduler does not answer you; it forgets its users if its journal is lost"
        remedy = f"run 'maxrm join {checked.schedulers[0]}' again"
        yield Finding(check="journal", verdict="problem", detail=detail, remedy=remedy)


def _pool_to_check(
    pool: str | None, file: str | None, confirm_keys: ConfirmKeys | None
) -> tuple[_CheckedPool, SshRoutes]:
    if file:
        config = check_pool_file(file)
        record = record_files.find_record(config.name) or new_record(config, account_name())
        alone = [host.name for host in config.hosts] == ["localhost"]
        record = replace(record, config=config, address=replace(record.address, embedded=alone))
    elif invitation := join.invitation_to(name := memberships.chosen_name(pool)):
        address, hosts = invitation.address, {route.name: False for route in invitation.routes}
        root, schedulers = invitation.state_dir, tuple(address.schedulers)
        checked = _CheckedPool(address, root, hosts, schedulers, True, None, invitation.account)
        return checked, join.routes_of_invitation(invitation)
    else:
        record = own_record(name) or embedded.new_embedded()
    config, hosts = record.config, {host.name: host.dedicated for host in record.config.hosts}
    shared = not record.address.embedded
    checked = _CheckedPool(
        record.address, config.state_dir, hosts, config.schedulers, shared, record
    )
    if shared and not record.generation:
        checked.is_new, routes = True, SshRoutes(memberships.accepted_keys_file())
        routes.add({host.name: host.ip for host in config.hosts}, confirm_keys)
        return checked, routes
    return checked, routes_of_record(record)


def _ports_needed_by(checked: _CheckedPool, host: str) -> Iterator[tuple[str, str, int]]:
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


def _check_host(
    checked: _CheckedPool, routes: SshRoutes, host: str
) -> tuple[agent_protocol.Examined, list[Finding]]:
    folder, entries = os.path.expanduser("~"), []
    with suppress(OSError):
        folder, entries = os.getcwd(), sorted(os.listdir(), reverse=True)[:20]
    port_count = MONITOR_PORT + len(checked.record.os_classes if checked.record else ())
    request = agent_protocol.Examine(
        pool_id=checked.address.pool_id,
        root=checked.root,
        own=checked.record is not None,
        account=checked.account,
        schedules=host in checked.schedulers,
        dedicated=checked.hosts[host],
        shared=checked.shared,
        ports=tuple((to, port) for _, to, port in _ports_needed_by(checked, host)),
        own_ports=tuple(range(checked.address.port, checked.address.port + port_count)),
        folder=folder,
        folder_entries=tuple(entries),
        origin=checked.record.origin if checked.record else JournalOrigin(),
    )
    sent_at = time.time()
    examined: agent_protocol.Examined = routes.call(host, request, agent_protocol.Examined)
    findings = [_version_finding(examined.version)]
    if not routes.is_local(host):
        clock = clock_finding(examined.began_at - sent_at, examined.ended_at - time.time())
        findings = [passed("ssh", "your key works"), *findings, clock]
    if checked.record and host in checked.record.slave_keys and len(checked.hosts) > 1:
        findings += _pool_key_findings(checked.record, routes, host)
    return examined, findings


def _unusable_finding(error: MaxrmError, is_new: bool) -> Finding:
    detail, _, remedy = str(error).partition("; ")
    if isinstance(error, remote.NotInstalled):
        remedy = "run 'maxrm up --install'"
        if is_new:
            detail = "your key works, but maxrm is not installed yet, so nothing else was checked"
            return Finding(check="version", verdict="warning", detail=detail, remedy=remedy)
        return Finding(check="version", verdict="problem", detail=detail, remedy=remedy)
    remedy = remedy or "switch it on, or correct its name or IP, until 'ssh HOST true' works"
    return Finding(check="ssh", verdict="problem", detail=detail, remedy=remedy)


def _version_finding(version: str) -> Finding:
    if version == __version__:
        return passed("version", version)
    detail = f"it has maxrm {version}, and you have {__version__}"
    remedy = "run 'maxrm up --install'"
    return Finding(check="version", verdict="warning", detail=detail, remedy=remedy)


def clock_finding(most_ahead_s: float, least_ahead_s: float) -> Finding:
    """SSH takes time, so only bounds are known for how far the host's clock is ahead."""
    if least_ahead_s > _CLOCK_TOLERANCE_S:
        detail = f"its clock is at least {least_ahead_s:.0f} s ahead of yours"
    elif most_ahead_s < -_CLOCK_TOLERANCE_S:
        detail = f"its clock is at least {-most_ahead_s:.0f} s behind yours"
    else:
        return passed("clock", "it agrees with yours")
    remedy = "have root run 'timedatectl set-ntp true' on whichever is wrong"
    return Finding(check="clock", verdict="warning", detail=detail, remedy=remedy)


def _pool_key_findings(record: Record, routes: SshRoutes, host: str) -> list[Finding]:
    """Check that the pool can log in with its own key, as it must once the caller has left."""
    if record.ssh is None or (routes.is_local(host) and record.config.schedulers == (host,)):
        return []
    ssh = routes.ssh(host, *routes.key_file("service_key", record.ssh.service_key.private))
    probe = agent_protocol.Probe(record.address.pool_id, record.config.state_dir)
    try:
        # The forced command takes the place of this script, so an answer shows that it ran.
        remote.call_agent(ssh, "exit 1", probe, agent_protocol.Probed)
    except MaxrmError:
        detail = "the pool's own key does not get in, so no job or service can be started"
        remedy = (
            "run 'maxrm up'; if that does not help, sshd does not read ~/.ssh/authorized_keys: "
            "see AuthorizedKeysFile, and that a key login can read the home"
        )
        return [Finding(check="pool keys", verdict="problem", detail=detail, remedy=remedy)]
    return [passed("pool keys", "the pool gets in with its own key")]


def _is_blocked(
    checked: _CheckedPool,
    host: str,
    examined: agent_protocol.Examined,
    listening: dict[str, tuple[int, ...]],
) -> bool:
    """Whether the host could not reach a port at which a service listens."""
    return any(
        f"{address}:{port}" in examined.closed and port in listening.get(scheduler, ())
        for scheduler, address, port in _ports_needed_by(checked, host)
    )


def _port_findings(
    checked: _CheckedPool, host: str, closed: dict[str, str], listening: dict[str, tuple[int, ...]]
) -> list[Finding]:
    needed = list(_ports_needed_by(checked, host))
    findings = []
    for scheduler in dict.fromkeys(name for name, _, _ in needed):
        unreachable = {
            p: closed[f"{a}:{p}"] for s, a, p in needed if s == scheduler and f"{a}:{p}" in closed
        }
        blocked = [port for port in unreachable if port in listening.get(scheduler, ())]
        if blocked:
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
    return findings or ([passed("ports", "it reaches the schedulers")] if needed else [])
