"""`maxrm doctor`: tests each host of a pool, and gives remedies."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from maxrm import __version__
from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.pools.deployment import MONITOR_PORT, JournalOrigin
from maxrm.model.pools.reports import Finding
from maxrm.model.programs import JUPYTER, VNC_VIEWER
from maxrm.model.units import format_moment
from maxrm.pool import agent_protocol
from maxrm.pool.deploy.down import resolve_pool_name
from maxrm.pool.diagnostics.checked_pool import CheckedPool, pool_to_check
from maxrm.pool.diagnostics.cpu_classes import cpu_findings
from maxrm.pool.diagnostics.image_routes import image_findings
from maxrm.pool.diagnostics.port_checks import Listening, is_blocked, port_findings, ports_needed_by
from maxrm.pool.diagnostics.system_checks import optional_programs, passed
from maxrm.pool.scheduler_queries import ask_status, why_nobody_leads
from maxrm.pool.ssh import remote
from maxrm.pool.ssh.routes import ConfirmKeys, SshRoutes
from maxrm.pool.state import journal_loss, memberships, record_files
from maxrm.pool.state.record import Record
from maxrm.pool.state.state_folders import JournalPresence
from maxrm.wire.journal_files import LOST

_CLOCK_TOLERANCE_S = 2.0


def diagnose(
    pool: str | None = None,
    file: str | None = None,
    progress: Callable[[str], None] = lambda line: None,
    confirm_keys: ConfirmKeys | None = None,
) -> list[Finding]:
    """Run every check on every host of a pool, or of a pool file whose pool need not be up."""
    with suppress(Refused):  # the checks below say better why a host cannot be used
        pool = resolve_pool_name(None if file else pool, file, confirm_keys)
    checked, routes = pool_to_check(pool, file, confirm_keys)
    with routes:
        progress(f"Examining {len(checked.hosts)} host{'s' * (len(checked.hosts) != 1)}")
        results, problems = routes.each(
            lambda host: _check_host(checked, routes, host), checked.hosts
        )
        image_routes = image_findings(routes, list(results), checked.address.port)
        listening = {host: examined.listening for host, (examined, _) in results.items()}
        # A service that was still starting may have begun to listen after a host tried its port.
        # The whole examination is repeated, since an agent of 0.1.0 has no request for ports alone.
        closed = {host: examined.closed for host, (examined, _) in results.items()}
        if blocked := [h for h in closed if is_blocked(checked, h, closed[h], listening)]:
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
            own += [*port_findings(checked, host, examined.closed, listening), *examined.findings]
        if checked.is_new:
            own = [finding for finding in own if finding.check != "services"]
        own += [image_routes[host]] if host in image_routes else []
        own += [cpus[host]] if host in cpus and checked.shared else []
        own += of_the_pool if host == checked.schedulers[0] else []
        findings += [replace(finding, host=host) for finding in own]
    return findings


def _journal_findings(
    checked: CheckedPool,
    holdings: dict[str, JournalPresence],
    listening: Listening,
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


def _check_host(
    checked: CheckedPool, routes: SshRoutes, host: str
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
        ports=tuple((to, port) for _, to, port in ports_needed_by(checked, host)),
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
