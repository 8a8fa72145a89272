"""`maxrm down`: stops a pool on all its hosts, and leaves only its history."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from maxrm.model.errors import NotAllowed
from maxrm.model.pool import EMBEDDED_NAME
from maxrm.model.upkeep import Report
from maxrm.pool import clusters, embedded, errands, host_setup, memberships, remote
from maxrm.pool.control import exclusively
from maxrm.pool.host_setup import Outcome
from maxrm.pool.jump_hosts import set_jump_lines
from maxrm.pool.reach import Reach
from maxrm.pool.record import Record
from maxrm.pool.reports import Notes


def own_record(name: str) -> Record | None:
    """None for an embedded pool that was never started. Raises for a pool that is not one's own."""
    record = embedded.find_record(name)
    if record is None and name != EMBEDDED_NAME:
        memberships.entry_of(name)
        raise NotAllowed(
            f"only the account that started pool {name} can do that; to stop using the pool, "
            "run 'maxrm leave'"
        )
    return record


def reach_of(record: Record) -> Reach:
    folder = memberships.folder_of(record.config.name)
    reach = Reach(f"{folder}/known_hosts", record.ssh.pythons if record.ssh else ())
    if record.address.embedded:
        reach.add_this_machine(record.config.hosts[0].name)
    else:
        vouched = record.ssh.known_hosts if record.ssh else ""
        reach.add({host.name: host.ip for host in record.config.hosts}, vouched=vouched)
    return reach


def take_down(
    name: str, guests: Iterable[tuple[str, str]], progress: Callable[[str], None]
) -> Report:
    """`guests` are the (user, host) of the jobs that run now, which end with the pool."""
    record, notes = own_record(name), Notes()
    if record is None:
        return notes.report(name, {})
    with exclusively(memberships.folder_of(name)):
        _leave_clusters(record, notes)
        if record.address.embedded:
            host = record.config.hosts[0].name
            stopped = {host: host_setup.stop(record.address.pool_id, record.config.state_dir)}
        else:
            with reach_of(record) as reach:
                stopped = _stop_hosts(record, reach, notes, progress)
                stop_guests(record, reach, [g for g in guests if g[1] in record.slave_keys], notes)
                notes.take(set_jump_lines(reach, record.address.pool_id, None))
        notes.take(stopped)
        if entry := memberships.find_entry(name):
            memberships.save_entry(name, replace(entry, down=True))
    return notes.report(name, stopped)


def _leave_clusters(record: Record, notes: Notes) -> None:
    """Jobs there run on, and the next `up` finds them."""
    if record.ssh and record.config.clusters:
        with Reach(f"{memberships.folder_of(record.config.name)}/known_hosts") as reach:
            clusters.add_logins(reach, record.config.clusters, None, record.ssh.known_hosts)
            for cluster in record.config.clusters:
                clusters.withdraw(reach, record.address.pool_id, cluster, notes, "stay")
            notes.take(set_jump_lines(reach, record.address.pool_id, None))


def _stop_hosts(
    record: Record, reach: Reach, notes: Notes, progress: Callable[[str], None]
) -> dict[str, Outcome]:
    def stop(host: str) -> Outcome:
        outcome = Outcome()
        with suppress(remote.NotInstalled):
            errand = errands.Stop(record.address.pool_id, record.config.state_dir)
            outcome = reach.call(host, errand, Outcome)
        if host not in stopped:
            progress(f"{host}: stopped")
        return outcome

    schedulers = record.config.schedulers
    others = [host for host in record.slave_keys if host not in schedulers]
    # Schedulers go first, for they start the rest again; and twice, for they start each other.
    stopped: dict[str, Outcome] = {}
    for hosts in (schedulers, [*others, *(schedulers if len(schedulers) > 1 else ())]):
        outcomes, problems = reach.each(stop, hosts)
        stopped = outcomes | stopped
        for host, error in problems.items():
            said = (host, f"{error}; run 'maxrm down' again when it is back")
            kind = notes.warnings if isinstance(error, remote.Unreachable) else notes.failures
            kind += [said] if said not in kind else []
    return stopped


def stop_guests(
    record: Record, reach: Reach, guests: Iterable[tuple[str, str]], notes: Notes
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
