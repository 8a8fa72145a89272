"""`maxrm down`: stops a pool on all its hosts, and leaves only its history and its identity."""

import os
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from maxrm.model.errors import InvalidInput, MaxrmError, NotAllowed
from maxrm.model.pools.config import EMBEDDED_NAME, PoolConfig
from maxrm.model.pools.reports import PoolReport
from maxrm.pool import agent_protocol, embedded, host_setup
from maxrm.pool.agent_protocol import HostChanges
from maxrm.pool.daemon.control import change_lock
from maxrm.pool.deploy import clusters, record_recovery
from maxrm.pool.deploy.jump_hosts import set_jump_lines
from maxrm.pool.deploy.reports import ReportBuilder
from maxrm.pool.pool_file_check import DEFAULT_POOL_FILE, check_pool_file
from maxrm.pool.ssh import remote
from maxrm.pool.ssh.routes import ConfirmKeys, SshRoutes
from maxrm.pool.state import memberships, record_files
from maxrm.pool.state.record import Record


def own_record(name: str) -> Record | None:
    """None for an embedded pool that was never started. Raises for a pool that is not one's own."""
    record = record_files.find_record(name)
    if record is None and name != EMBEDDED_NAME:
        memberships.entry_of(name)
        raise NotAllowed(
            f"only the account that started pool {name} can do that; to stop using the pool, "
            "run 'maxrm leave'"
        )
    return record


def resolve_pool_name(pool: str | None, file: str | None, confirm: ConfirmKeys | None) -> str:
    """The name of the pool that `down` or `doctor` is about.

    If it is the caller's own but the config folder has lost it, it is recovered from the hosts.
    """
    if file:
        config = check_pool_file(file)
        if pool not in (None, config.name):
            raise InvalidInput(f"{file} is the file of pool {config.name}, not of {pool}")
        if memberships.find_entry(config.name) is None:
            record_recovery.recover_by_file(config, confirm)
        return config.name
    name = memberships.chosen_name(pool)
    entry = memberships.find_entry(name)
    if entry is None and name == EMBEDDED_NAME and embedded.recover_embedded():
        entry = memberships.find_entry(name)
    wanted = pool or os.environ.get("MAXRM_POOL") or memberships.default_name()
    # Any command starts the embedded pool once the config folder is gone, so its entry says little.
    if wanted == EMBEDDED_NAME or (entry and (wanted or memberships.may_be_up(entry))):
        return name
    record = record_recovery.recover_from_here(wanted, confirm)
    if record is None and (usual := _usual_config()) and wanted in (None, usual.name):
        known = memberships.find_entry(usual.name)
        record = None if known else record_recovery.recover_by_file(usual, confirm)
    return record.config.name if record else name


def _usual_config() -> PoolConfig | None:
    try:
        return check_pool_file(DEFAULT_POOL_FILE) if os.path.exists(DEFAULT_POOL_FILE) else None
    except MaxrmError:
        return None


def routes_of_record(record: Record) -> SshRoutes:
    folder = memberships.folder_of(record.config.name)
    reach = SshRoutes(f"{folder}/known_hosts", record.ssh.pythons if record.ssh else ())
    if record.address.embedded:
        reach.add_this_machine(record.config.hosts[0].name)
    else:
        vouched = record.ssh.known_hosts if record.ssh else ""
        reach.add({host.name: host.ip for host in record.config.hosts}, vouched=vouched)
    return reach


def take_down(
    name: str, guests: Iterable[tuple[str, str]], progress: Callable[[str], None]
) -> PoolReport:
    """`guests` are the (user, host) of the jobs that run now, which end with the pool."""
    record, notes = own_record(name), ReportBuilder()
    if record is None:
        return notes.report(name, {})
    with change_lock(memberships.folder_of(name)):
        _leave_clusters(record, notes)
        if record.address.embedded:
            host = record.config.hosts[0].name
            stopped = {
                host: host_setup.stop(
                    record.address.pool_id, record.config.state_dir, keep_record=True
                )
            }
        else:
            with routes_of_record(record) as reach:
                stopped = _stop_hosts(record, reach, notes, progress)
                # The scheduler knows nothing of idle runners, and it may not have answered.
                idle = [(u, host) for host, each in stopped.items() for u in each.other_users]
                guests = [*guests, *idle]
                stop_other_users_jobs(
                    record, reach, [g for g in guests if g[1] in record.slave_keys], notes
                )
                notes.take(set_jump_lines(reach, record.address.pool_id, None))
        notes.take(stopped)
        if entry := memberships.find_entry(name):
            memberships.save_entry(name, replace(entry, down=True))
    for kept in record_recovery.forgotten_here():
        other = kept.address.name
        stop = shlex.join(["maxrm", "down", "--pool", other])
        notes.warnings.append(("", f"your pool {other} is still up; stop it with: {stop}"))
    return notes.report(name, stopped)


def _leave_clusters(record: Record, notes: ReportBuilder) -> None:
    """Jobs there run on, and the next `up` finds them."""
    if record.ssh and record.config.clusters:
        with SshRoutes(f"{memberships.folder_of(record.config.name)}/known_hosts") as reach:
            clusters.add_logins(reach, record.config.clusters, None, record.ssh.known_hosts)
            for cluster in record.config.clusters:
                clusters.withdraw(reach, record.address.pool_id, cluster, notes, "stay")
            notes.take(set_jump_lines(reach, record.address.pool_id, None))


def _stop_hosts(
    record: Record, reach: SshRoutes, notes: ReportBuilder, progress: Callable[[str], None]
) -> dict[str, HostChanges]:
    def stop(host: str) -> HostChanges:
        outcome = HostChanges()
        with suppress(remote.NotInstalled):
            errand = agent_protocol.Stop(
                record.address.pool_id, record.config.state_dir, keep_record=True
            )
            outcome = reach.call(host, errand, HostChanges)
        if host not in stopped:
            progress(f"{host}: stopped")
        return outcome

    schedulers = record.config.schedulers
    others = [host for host in record.slave_keys if host not in schedulers]
    # Schedulers go first, for they start the rest again; and twice, for they start each other.
    stopped: dict[str, HostChanges] = {}
    for hosts in (schedulers, [*others, *(schedulers if len(schedulers) > 1 else ())]):
        outcomes, problems = reach.each(stop, hosts)
        stopped = outcomes | stopped
        for host, error in problems.items():
            said = (host, f"{error}; run 'maxrm down' again when it is back")
            kind = notes.warnings if isinstance(error, remote.Unreachable) else notes.failures
            kind += [said] if said not in kind else []
    return stopped


def stop_other_users_jobs(
    record: Record, reach: SshRoutes, guests: Iterable[tuple[str, str]], notes: ReportBuilder
) -> None:
    """Other users' runners are told through their own forced-command lines."""
    users_on: dict[str, set[str]] = {}
    for user, host in guests:
        if user != record.account:
            users_on.setdefault(host, set()).add(user)
    if record.ssh is None or not users_on:
        return
    key = reach.key_file("job_key", record.ssh.job_key.private)

    def stop(host: str) -> None:
        for user in sorted(users_on[host]):
            ssh = reach.ssh(host, *key, "-l", user)
            if not ssh or remote.run([*ssh, "stop"]).returncode:
                notes.warnings.append((host, f"the jobs of {user} could not be ended"))

    reach.each(stop, users_on)
