"""`maxrm up`: starts a pool on all its hosts, or applies an edited file to a running one.

It probes the hosts (`survey.py`), decides where the journal is kept (`journal_placement.py`) and
builds the pool's next record (`next_record.py`). It then gives each host its bundle, and waits
until the scheduler has had a report from each.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from maxrm.model.errors import MaxrmError, Refused, Unavailable
from maxrm.model.pools.config import EMBEDDED_NAME, PoolConfig
from maxrm.model.pools.reports import PoolReport
from maxrm.model.units import format_moment
from maxrm.pool import agent_protocol
from maxrm.pool.agent_protocol import HostChanges
from maxrm.pool.daemon.control import change_lock
from maxrm.pool.deploy import clusters, journal_placement, record_recovery
from maxrm.pool.deploy.criu_installer import CriuInstaller
from maxrm.pool.deploy.down import stop_other_users_jobs
from maxrm.pool.deploy.jump_hosts import set_jump_lines
from maxrm.pool.deploy.next_record import next_record
from maxrm.pool.deploy.owner_notice import notice_to_owners
from maxrm.pool.deploy.reports import ReportBuilder
from maxrm.pool.deploy.survey import HostSurvey
from maxrm.pool.host_bundle import bundle_for
from maxrm.pool.pool_file_check import check_pool_file
from maxrm.pool.scheduler_queries import ask_status, running_jobs, why_nobody_leads
from maxrm.pool.ssh.routes import ConfirmKeys, SshRoutes
from maxrm.pool.state import journal_loss, memberships, record_files
from maxrm.pool.state.record import Record, new_record, seed_host_of
from maxrm.system.accounts import account_name

_SCHEDULER_WAIT_S, _HOSTS_WAIT_S = 60.0, 30.0
_LOSS_CHECK_S = 10.0  # between checks for a lost journal, while no scheduler answers


def bring_up(
    path: str,
    *,
    install: bool = False,
    boot: bool = True,
    accept_host_keys: bool = False,
    confirm_keys: ConfirmKeys = lambda keys: False,
    progress: Callable[[str], None] = lambda line: None,
) -> PoolReport:
    """Start the pool of a file, or apply the file to it, and make it the caller's default.

    Returns once the scheduler answers and the hosts that were reached have reported. Raises, with
    nothing changed, if the file is invalid or no scheduler host can be used.
    """
    config = check_pool_file(path)
    folder = memberships.ensure_folder_of(config.name)
    with change_lock(folder):
        before = record_files.find_record(config.name)
        entry = memberships.find_entry(config.name)
        if before is None:
            memberships.refuse_a_joined_name(config.name)
        live = before if entry and not entry.down else None
        if live and live.config.state_dir != config.state_dir:
            raise Refused(
                "the state folder of a running pool cannot move; run 'maxrm down', move the "
                "folder on the scheduler's host to keep the history, and try again"
            )
        record = before or new_record(config, account_name())
        record = replace(record, boot=boot, source=os.path.abspath(path), config_folder=folder)
        with SshRoutes(f"{folder}/known_hosts", record.ssh.pythons if record.ssh else ()) as routes:
            confirm = (lambda keys: True) if accept_host_keys else confirm_keys
            rollout = _Rollout(config, record, live, routes, progress)
            rollout.plan(confirm, install)
            return rollout.apply(accept_host_keys)


class _Rollout:
    """One run of `up`. `live` is the record of the pool as it runs now, if it does."""

    def __init__(
        self,
        config: PoolConfig,
        record: Record,
        live: Record | None,
        routes: SshRoutes,
        progress: Callable[[str], None],
    ) -> None:
        self._config, self._record, self._live = config, record, live
        self._file_config = config  # before the plan for etcd adds or drops schedulers
        self._routes, self._progress = routes, progress
        self._notes = ReportBuilder()
        self._survey = HostSurvey(config, routes, self._notes)
        self._has_new_journal = False  # this run has replaced a lost one

    @property
    def _removed_hosts(self) -> list[str]:
        """The hosts of the running pool that the file no longer names."""
        hosts = set(self._survey.hosts)
        return [h for h in (self._live.slave_keys if self._live else ()) if h not in hosts]

    def plan(self, confirm: ConfirmKeys, install: bool) -> None:
        """Probe the hosts, and decide what each will run. Only `install` changes a host."""
        count = len(self._survey.hosts)
        self._progress(f"Reaching {count} host{'s' * (count != 1)}")
        self._routes.add({host.name: host.ip for host in self._config.hosts}, confirm)
        self._add_routes_to_removed_hosts()
        clusters.add_logins(self._routes, self._config.clusters, confirm)
        self._probe([*self._survey.hosts, *self._removed_hosts])
        if install:
            self._survey.install(self._config, self._record, self._progress)
            CriuInstaller(self._survey, self._notes, self._progress).install()
        self._recover_record()
        self._survey.exclude_unfit_hosts(self._config, self._live)
        self._survey.require_a_scheduler_host(self._config)
        if journal_placement.is_lost_before_start(self._survey, self._config, self._record):
            self._record = journal_loss.with_new_journal(self._record)
        self._place_journal()

    def _add_routes_to_removed_hosts(self) -> None:
        if self._live and (removed := set(self._removed_hosts)):
            self._routes.add({h.name: h.ip for h in self._live.config.hosts if h.name in removed})

    def _recover_record(self) -> None:
        """Take the record from the hosts if the config folder has none, or an older one."""
        own = self._record
        found = {host: probed.pools for host, probed in self._survey.probed.items()}
        copy, record = record_recovery.best_copy(found, own.address.pool_id), None
        if not own.generation:
            record = record_recovery.recover(self._routes, found, self._config)
        elif copy and copy[1].has_record and copy[1].generation > own.generation:
            record = record_recovery.fetch(self._routes, *copy)
        if record is None:
            return
        self._live = None if memberships.entry_of(record.config.name).down else record
        self._record = replace(
            record, boot=own.boot, source=own.source, config_folder=own.config_folder
        )
        self._notes.facts.append(("", "It is the pool that these hosts already had"))
        self._notes.changes.append(("", f"the pool's identity and keys in {own.config_folder}"))
        self._add_routes_to_removed_hosts()
        self._probe(list(dict.fromkeys([*self._survey.probed, *self._removed_hosts])))

    def apply(self, accept_new_keys: bool) -> PoolReport:
        running = running_jobs(self._live.membership) if self._live and self._removed_hosts else []
        started = self._deploy(accept_new_keys)
        if ssh := self._record.ssh:
            pool_id = self._record.address.pool_id
            self._notes.add_changes(set_jump_lines(self._routes, pool_id, ssh.jump_key.public))
        self._update_clusters()
        self._stop_removed_hosts(running)
        if not self._await_reports(started, may_be_lost=True):
            self._record = journal_loss.with_new_journal(self._record)
            self._config, self._notes.facts = self._file_config, []
            self._place_journal()
            started = self._deploy(accept_new_keys)
            self._await_reports(started, may_be_lost=False)
        self._survey.report_problems(self._record, self._live)
        return self._report(started)

    def _deploy(self, accept_new_keys: bool) -> dict[str, HostChanges]:
        """Give the next generation to the hosts. Raises if no scheduler host takes it."""
        config = self._config
        record = self._record = next_record(
            self._survey,
            config,
            self._record,
            removed_hosts=set(self._removed_hosts),
            accept_new_keys=accept_new_keys,
        )
        entry, default = record_files.save_record(record), memberships.default_name()
        memberships.make_default(config.name)
        if record.generation == 1:
            keys = f"the pool's identity and keys in {memberships.folder_of(config.name)}"
            self._notes.changes.append(("", keys))
        started = self._start_services()
        if not started and not self._live:
            memberships.save_entry(config.name, replace(entry, down=True))
            memberships.make_default(default or EMBEDDED_NAME)
        if not any(host in started for host in config.schedulers):
            host = config.schedulers[0]
            raise Refused(f"the scheduler did not start on {host}: {self._survey.explain(host)}")
        if record.needs_journal and seed_host_of(record) in started:
            self._record = replace(record, needs_journal=False)
            record_files.save_identity(self._record)
            if record.origin.follows_a_loss:
                self._notes.warnings.append(("", journal_loss.what_happened(record)))
                self._has_new_journal = True
        return started

    def _report(self, started: dict[str, HostChanges]) -> PoolReport:
        config, record = self._config, self._record
        old = {h.name for h in self._live.config.hosts if not h.dedicated} if self._live else set()
        desktops = [host.name for host in config.hosts if not host.dedicated]
        has_new_desktops = any(
            name not in old or name in self._survey.installed for name in desktops
        )
        probed = self._survey.probed
        pythons = [probed[name].python for name in desktops if name in probed] or [sys.executable]
        notice = notice_to_owners(config, record.account, pythons) if has_new_desktops else ""
        return self._notes.report(config.name, started, notice)

    def _probe(self, hosts: Iterable[str]) -> None:
        self._survey.probe(hosts, self._config, self._record)

    def _place_journal(self) -> None:
        self._config, self._record = journal_placement.place_journal(
            self._survey, self._config, self._record, self._notes, is_live=self._live is not None
        )

    def _start_services(self) -> dict[str, HostChanges]:
        hosts = [host for host in self._survey.hosts if host in self._survey.probed]
        done: list[str] = []

        def start(host: str) -> HostChanges:
            request = agent_protocol.Start(bundle_for(self._record, host))
            python = self._survey.probed[host].python
            outcome: HostChanges = self._routes.call(host, request, HostChanges, python)
            done.append(host)
            self._progress(f"[{len(done)}/{len(hosts)}] {host}: services started")
            return outcome

        started, problems = self._routes.each(start, hosts)
        self._survey.problems |= problems
        self._notes.add_changes(started)
        return started

    def _update_clusters(self) -> None:
        record, live, pool_id = self._record, self._live, self._record.address.pool_id
        names = [cluster.name for cluster in record.config.clusters]
        for old in live.config.clusters if live else ():
            if live and live.ssh and old.name not in names:
                clusters.add_logins(self._routes, [old], None, live.ssh.known_hosts)
                clusters.withdraw(self._routes, pool_id, old, self._notes, "end")
        for name in names:
            assert record.ssh and record.ssh.cluster_key
            key = record.ssh.cluster_key.public
            try:
                clusters.grant(self._routes, pool_id, name, key, record.account, self._notes)
            except MaxrmError as error:
                advice = "your own jobs cannot go to this cluster until 'maxrm up' gets in"
                self._notes.warnings.append((name, f"{error}; {advice}"))

    def _stop_removed_hosts(self, running: list[tuple[str, str]]) -> None:
        machines, homes = self._survey.machines(self._survey.hosts), self._survey.homes()

        def stop(host: str) -> None:
            if host not in self._survey.probed:
                raise self._survey.problems[host]
            probed, pool_id = self._survey.probed[host], self._record.address.pool_id
            if probed.machine not in machines:
                request = agent_protocol.Stop(pool_id, self._config.state_dir, probed.home in homes)
                outcome: HostChanges = self._routes.call(host, request, HostChanges, probed.python)
                jobs = [(user, at) for user, at in running if at == host]
                jobs += [(user, host) for user in outcome.other_users]
                stop_other_users_jobs(self._record, self._routes, jobs, self._notes)
                self._progress(f"{host}: taken out of the pool")

        for host, error in self._routes.each(stop, self._removed_hosts)[1].items():
            self._notes.warnings.append((host, f"is out of the pool, but was not cleaned: {error}"))

    def _await_reports(self, started: dict[str, HostChanges], *, may_be_lost: bool) -> bool:
        """Wait for the hosts' first reports. Returns False if the journal turns out to be lost."""
        self._progress("Waiting for the scheduler and the hosts' first reports")
        deadline, is_applied = time.monotonic() + _SCHEDULER_WAIT_S, False
        silent, status = list(started), None
        may_be_lost = may_be_lost and not self._has_new_journal
        check_at = time.monotonic() + _LOSS_CHECK_S
        while silent and time.monotonic() < deadline:
            status = ask_status(self._record.membership, 1.0)
            if status and status.generation >= self._record.generation:
                if not is_applied:
                    deadline, is_applied = time.monotonic() + _HOSTS_WAIT_S, True
                silent = [h.name for h in status.hosts if h.state == "down" and h.name in started]
            if status and silent:
                time.sleep(0.1)
            if may_be_lost and not is_applied and not status and time.monotonic() > check_at:
                if journal_placement.is_lost_after_start(self._survey, self._config, self._record):
                    return False
                check_at = time.monotonic() + _LOSS_CHECK_S
        if not is_applied:
            first = next(host for host in self._config.schedulers if host in started)
            raise self._no_scheduler_error(status.master if status else first, answers=bool(status))
        advice = "has not reported; 'maxrm doctor' finds out why, such as a firewall"
        self._notes.warnings += [(host, advice) for host in silent]
        if status and status.journal_lost_at and not self._has_new_journal:
            since = format_moment(status.journal_lost_at)
            lost = f"the journal was lost, and begun anew at {since}; {journal_loss.RESTORE}"
            self._notes.warnings.append(("", lost))
        return True

    def _no_scheduler_error(self, host: str, *, answers: bool) -> Unavailable:
        self._probe([host])
        probed = self._survey.probed.get(host)
        if probed is None:
            why = self._survey.explain(host)
        elif not answers and (reason := why_nobody_leads(self._record.membership)):
            return Unavailable(f"no scheduler leads: {reason}; 'maxrm doctor' may find out why")
        elif probed.port_taken and not answers:
            why = f"it listens, so let port {self._config.port} through the firewalls on the way"
        else:
            why = f"{probed.folder}/scheduler.log there ends with: {probed.last_words}"
        fault = "has not taken the new file" if answers else "does not answer"
        return Unavailable(f"the scheduler on {host} {fault}; {why}")
