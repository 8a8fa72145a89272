"""`maxrm down`: stops a pool on all its hosts, and leaves its history, identity and saved work."""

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
from maxrm.wire.messages.link import KEEP_SAVED_WORK


def own_record(name: str) -> Record | None:
    """The record, or None if the embedded pool never ran. Raises for another account's pool."""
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
    if record is None and (default := _default_config()) and wanted in (None, default.name):
        known = memberships.find_entry(default.name)
        record = None if known else record_recovery.recover_by_file(default, confirm)
    return record.config.name if record else name


def _default_config() -> PoolConfig | None:
    try:
        return check_pool_file(DEFAULT_POOL_FILE) if os.path.exists(DEFAULT_POOL_FILE) else None
    except MaxrmError:
        return None


def routes_of_record(record: Record) -> SshRoutes:
    folder = memberships.folder_of(record.config.name)
    routes = SshRoutes(f"{folder}/known_hosts", record.ssh.pythons if record.ssh else ())
    if record.address.embedded:
        routes.add_this_machine(record.config.hosts[0].name)
    else:
        trusted_lines = record.ssh.known_hosts if record.ssh else ""
        routes.add(
            {host.name: host.ip for host in record.config.hosts}, trusted_lines=trusted_lines
        )
    return routes


def take_down(
    name: str, jobs: Iterable[tuple[str, str]], progress: Callable[[str], None]
) -> PoolReport:
    """Stop the pool. `jobs` has the user and host of each running job; those end too."""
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
            with routes_of_record(record) as routes:
                stopped = _stop_hosts(record, routes, notes, progress)
                # The scheduler knows nothing of idle runners, and it may not have answered.
                idle = [(u, host) for host, each in stopped.items() for u in each.other_users]
                jobs = [*jobs, *idle]
                jobs = [(user, host) for user, host in jobs if host in record.slave_keys]
                stop_other_users_jobs(record, routes, jobs, notes, keep_saved_work=True)
                notes.add_changes(set_jump_lines(routes, record.address.pool_id, None))
        notes.add_changes(stopped)
        if entry := memberships.find_entry(name):
            memberships.save_entry(name, replace(entry, down=True))
    for kept in record_recovery.forgotten_here():
        other = kept.address.name
        stop = shlex.join(["maxrm", "down", "--pool", other])
        notes.warnings.append(("", f"your pool {other} is still up; stop it with: {stop}"))
    return notes.report(name, stopped)


def _leave_clusters(record: Record, notes: ReportBuilder) -> None:
    """Withdraw the pool's keys. Its jobs on clusters run on, and the next `up` finds them."""
    if record.ssh and record.config.clusters:
        with SshRoutes(f"{memberships.folder_of(record.config.name)}/known_hosts") as routes:
            clusters.add_logins(routes, record.config.clusters, None, record.ssh.known_hosts)
            for cluster in record.config.clusters:
                clusters.withdraw(routes, record.address.pool_id, cluster, notes, "stay")
            notes.add_changes(set_jump_lines(routes, record.address.pool_id, None))


def _stop_hosts(
    record: Record, routes: SshRoutes, notes: ReportBuilder, progress: Callable[[str], None]
) -> dict[str, HostChanges]:
    def stop(host: str) -> HostChanges:
        outcome = HostChanges()
        with suppress(remote.NotInstalled):
            request = agent_protocol.Stop(
                record.address.pool_id, record.config.state_dir, keep_record=True
            )
            outcome = routes.call(host, request, HostChanges)
        if host not in stopped:
            progress(f"{host}: stopped")
        return outcome

    schedulers = record.config.schedulers
    others = [host for host in record.slave_keys if host not in schedulers]
    # Schedulers stop first, since they would restart the other hosts. They are stopped a second
    # time, since they also restart each other.
    stopped: dict[str, HostChanges] = {}
    for hosts in (schedulers, [*others, *(schedulers if len(schedulers) > 1 else ())]):
        outcomes, problems = routes.each(stop, hosts)
        stopped = outcomes | stopped
        for host, error in problems.items():
            remark = (host, f"{error}; run 'maxrm down' again when it is back")
            kind = notes.warnings if isinstance(error, remote.Unreachable) else notes.failures
            kind += [remark] if remark not in kind else []
    return stopped


def stop_other_users_jobs(
    record: Record,
    routes: SshRoutes,
    jobs: Iterable[tuple[str, str]],
    notes: ReportBuilder,
    *,
    keep_saved_work: bool = False,
) -> None:
    """Stop other users' runners, through the forced command in each user's authorized_keys."""
    users_on: dict[str, set[str]] = {}
    for user, host in jobs:
        if user != record.account:
            users_on.setdefault(host, set()).add(user)
    if record.ssh is None or not users_on:
        return
    key = routes.key_file("job_key", record.ssh.job_key.private)
    request = KEEP_SAVED_WORK.encode() if keep_saved_work else b""

    def stop(host: str) -> None:
        for user in sorted(users_on[host]):
            ssh = routes.ssh(host, *key, "-l", user)
            if not ssh or remote.run([*ssh, "stop"], request).returncode:
                notes.warnings.append((host, f"the jobs of {user} could not be ended"))

    routes.each(stop, users_on)
