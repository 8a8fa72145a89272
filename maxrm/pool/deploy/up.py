"""`maxrm up`: starts a pool on all its hosts, or applies an edited file to a live one."""

import os
import re
import sys
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from maxrm import __version__
from maxrm.model.errors import MaxrmError, Refused, Unavailable
from maxrm.model.pools.config import EMBEDDED_NAME, HostConfig, PoolConfig
from maxrm.model.pools.reports import PoolReport
from maxrm.model.units import format_moment
from maxrm.pool import agent_protocol
from maxrm.pool.agent_protocol import HostChanges
from maxrm.pool.daemon.control import change_lock
from maxrm.pool.deploy import clusters, record_recovery
from maxrm.pool.deploy.down import stop_other_users_jobs
from maxrm.pool.deploy.installer import Installer
from maxrm.pool.deploy.jump_hosts import set_jump_lines
from maxrm.pool.deploy.owner_notice import notice_to_owners
from maxrm.pool.deploy.reports import ReportBuilder
from maxrm.pool.host_bundle import bundle_for
from maxrm.pool.pool_file_check import check_pool_file
from maxrm.pool.scheduler_queries import ask_status, running_jobs, why_nobody_leads
from maxrm.pool.ssh import remote
from maxrm.pool.ssh.host_keys import known_as
from maxrm.pool.ssh.routes import ConfirmKeys, SshRoutes
from maxrm.pool.ssh.scheduler_files import new_ssh_key
from maxrm.pool.state import etcd_plan, journal_loss, memberships, record_files
from maxrm.pool.state.record import Record, SshAccess, new_record, next_generation, seed_host_of
from maxrm.system.accounts import account_name
from maxrm.wire.journal_files import LOST

_SCHEDULER_WAIT_S, _HOSTS_WAIT_S = 60.0, 30.0
_LOSS_CHECK_S = 10.0  # without a scheduler, before the journal is looked for again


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
        with SshRoutes(f"{folder}/known_hosts", record.ssh.pythons if record.ssh else ()) as reach:
            confirm = (lambda keys: True) if accept_host_keys else confirm_keys
            start = _Start(config, record, live, reach, progress)
            start.survey(confirm, install)
            return start.carry_out(accept_host_keys)


def os_class_of(
    host: HostConfig, probed: agent_protocol.Probed | None, by: tuple[str, ...]
) -> str | None:
    """None for a host that has neither been reached nor had its OS declared."""
    parts = [host.os or (probed and probed.os)]
    if "release" in by:
        parts.append(host.release or (probed and probed.release))
    if "cpus" in by:
        cpus = host.cpus or (probed and probed.cpus)
        parts.append(f"{cpus}cpus" if cpus else None)
    return re.sub(r"[^\w.]+", "-", "-".join(map(str, parts))) if all(parts) else None


class _Start:
    def __init__(
        self,
        config: PoolConfig,
        record: Record,
        live: Record | None,
        reach: SshRoutes,
        progress: Callable[[str], None],
    ) -> None:
        self._config, self._record, self._live = config, record, live
        self._file_config = config  # without the schedulers that the etcd's plan adds or drops
        self._reach, self._progress = reach, progress
        self._hosts = [host.name for host in config.hosts]
        self._alone = self._hosts == ["localhost"]
        self._probed: dict[str, agent_protocol.Probed] = {}
        self._installed: set[str] = set()
        self._problems: dict[str, MaxrmError] = {}
        self._notes = ReportBuilder()
        self._has_new_journal = False  # this run has replaced a lost one

    @property
    def _dropped(self) -> list[str]:
        hosts = set(self._hosts)
        return [h for h in (self._live.slave_keys if self._live else ()) if h not in hosts]

    def survey(self, confirm: ConfirmKeys, install: bool) -> None:
        """Find out what each host is. Only `install` changes anything."""
        count = len(self._hosts)
        self._progress(f"Reaching {count} host{'s' * (count != 1)}")
        self._reach.add({host.name: host.ip for host in self._config.hosts}, confirm)
        self._reach_dropped()
        clusters.add_logins(self._reach, self._config.clusters, confirm)
        self._probe([*self._hosts, *self._dropped])
        if install:
            self._install()
        self._recover_record()
        self._set_aside_misfits()
        self._need_a_scheduler_host()
        if self._journal_is_lost() and not self._may_be_growing():
            self._record = journal_loss.with_new_journal(self._record)
        self._arrange_the_journal()

    def _reach_dropped(self) -> None:
        if self._live and (dropped := set(self._dropped)):
            self._reach.add({h.name: h.ip for h in self._live.config.hosts if h.name in dropped})

    def _recover_record(self) -> None:
        """Take the record from the hosts if the config folder has none, or an older one."""
        own, found = self._record, {host: probed.pools for host, probed in self._probed.items()}
        copy, record = record_recovery.best_copy(found, own.address.pool_id), None
        if not own.generation:
            record = record_recovery.recover(self._reach, found, self._config)
        elif copy and copy[1].has_record and copy[1].generation > own.generation:
            record = record_recovery.fetch(self._reach, *copy)
        if record is None:
            return
        self._live = None if memberships.entry_of(record.config.name).down else record
        self._record = replace(
            record, boot=own.boot, source=own.source, config_folder=own.config_folder
        )
        self._notes.facts.append(("", "It is the pool that these hosts already had"))
        self._notes.changes.append(("", f"the pool's identity and keys in {own.config_folder}"))
        self._reach_dropped()
        self._probe(list(dict.fromkeys([*self._probed, *self._dropped])))

    def _journal_is_lost(self) -> bool:
        record = self._record
        holdings = {host: probed.holdings for host, probed in self._probed.items()}
        if not journal_loss.looks_lost(record, holdings):
            return False
        if record.etcd is None and any(
            holdings[host].journal for host in self._config.schedulers if host in holdings
        ):
            return False  # the folder has been moved to a new scheduler host
        # A scheduler that still runs in its state folder has the journal, whatever its files say.
        pool_id = record.address.pool_id
        kept = (kept for probed in self._probed.values() for kept in probed.pools)
        may_answer = any(k.has_record and k.deployed and k.address.pool_id == pool_id for k in kept)
        return not (may_answer and ask_status(record.membership, 3.0))

    def _may_be_growing(self) -> bool:
        """Whether etcd's one founder may just be waiting for the new members to join."""
        founders = self._record.etcd.shared.founders if self._record.etcd else ()
        founder = self._probed.get(founders[0]) if len(founders) == 1 else None
        return founder is not None and founder.holdings.etcd_data

    def _need_a_scheduler_host(self) -> None:
        if not any(host in self._probed for host in self._config.schedulers):
            host = self._config.schedulers[0]
            why = self._explained(host)
            if isinstance(self._problems[host], remote.Unreachable):
                why += '; switch it on, or name another with <scheduler host="..."/>'
            raise Refused(f"the scheduler's host {host} cannot be used: {why}")

    def carry_out(self, accept_new_keys: bool) -> PoolReport:
        running = running_jobs(self._live.membership) if self._live and self._dropped else []
        started = self._deploy(accept_new_keys)
        if ssh := self._record.ssh:
            pool_id = self._record.address.pool_id
            self._notes.take(set_jump_lines(self._reach, pool_id, ssh.jump_key.public))
        self._arrange_clusters()
        self._stop_dropped(running)
        if not self._await_reports(started, may_be_lost=True):
            self._record = journal_loss.with_new_journal(self._record)
            self._config, self._notes.facts = self._file_config, []
            self._arrange_the_journal()
            started = self._deploy(accept_new_keys)
            self._await_reports(started, may_be_lost=False)
        self._note_problems()
        return self._report(started)

    def _deploy(self, accept_new_keys: bool) -> dict[str, HostChanges]:
        """Give the next generation to the hosts. Raises if no scheduler host takes it."""
        config = self._config
        record = self._record = self._next_record(accept_new_keys)
        entry, default = record_files.save_record(record), memberships.default_name()
        memberships.make_default(config.name)
        if record.generation == 1:
            keys = f"the pool's identity and keys in {memberships.folder_of(config.name)}"
            self._notes.changes.append(("", keys))
        started = self._start([host for host in self._hosts if host in self._probed])
        if not started and not self._live:
            memberships.save_entry(config.name, replace(entry, down=True))
            memberships.make_default(default or EMBEDDED_NAME)
        if not any(host in started for host in config.schedulers):
            host = config.schedulers[0]
            raise Refused(f"the scheduler did not start on {host}: {self._explained(host)}")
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
        desks = [host.name for host in config.hosts if not host.dedicated]
        news = any(name not in old or name in self._installed for name in desks)
        pythons = [self._probed[n].python for n in desks if n in self._probed] or [sys.executable]
        notice = notice_to_owners(config, record.account, pythons) if news else ""
        return self._notes.report(config.name, started, notice)

    def _probe(self, hosts: list[str]) -> None:
        record = self._record

        def probe(host: str) -> agent_protocol.Probed:
            listens = host in self._config.schedulers and not self._alone
            port = self._config.port if listens else 0
            errand = agent_protocol.Probe(
                record.address.pool_id, self._config.state_dir, port, record.origin
            )
            return self._reach.call(host, errand, agent_protocol.Probed)

        probed, problems = self._reach.each(probe, hosts)
        self._probed |= probed
        self._problems = {h: e for h, e in (self._problems | problems).items() if h not in probed}

    def _lacking(self) -> list[str]:
        return [
            host
            for host in self._hosts
            if isinstance(self._problems.get(host), remote.NotInstalled)
            or (host in self._probed and self._probed[host].version != __version__)
        ]

    def _install(self) -> None:
        installer = Installer(self._reach)

        def install(host: str) -> str:
            self._progress(f"{host}: installing maxrm")
            return installer.install(host)

        # One host goes first, as that serves all which share its home.
        tried: set[str] = set()
        for most in (1, None):
            if hosts := [host for host in self._lacking() if host not in tried][:most]:
                folders, problems = self._reach.each(install, hosts)
                tried.update(hosts)
                self._installed.update(folders)
                self._notes.changes += [(host, f"maxrm in {at}") for host, at in folders.items()]
                self._problems |= problems
                self._probe([host for host in self._lacking() if host not in problems])

    def _set_aside_misfits(self) -> None:
        order = dict.fromkeys([*self._config.schedulers, *self._hosts])
        reached = [host for host in order if host in self._probed]
        names: dict[str, str] = {}
        account = self._probed[reached[0]].user if reached else ""
        for host in reached:
            probed = self._probed[host]
            ours = probed.running and self._live and self._live.address.port == self._config.port
            problem = None
            if names.setdefault(probed.machine, host) != host:
                problem = f"it is the same machine as {names[probed.machine]}; name it once"
            elif probed.user != account:
                problem = f"you are {probed.user} there, and the pool needs {account} everywhere"
            elif probed.port_taken and not ours:
                problem = (
                    f"port {self._config.port} is in use there, perhaps by another pool; join "
                    f"that with 'maxrm join {host}', or choose another with <pool port=\"...\">"
                )
            if problem:
                del self._probed[host]
                self._problems[host] = Refused(problem)
            elif probed.version != __version__:
                self._notes.warnings.append(
                    (host, f"has maxrm {probed.version}, not {__version__}; pass --install")
                )

    def _arrange_the_journal(self) -> None:
        """Settle which hosts schedule, and where etcd runs. Raises if the queue would be lost."""
        record, led_by = self._record, None
        if record.generation and not (record.needs_journal and record.origin.follows_a_loss):
            old = record.config.schedulers[0]
            # The host may have been given another name, as localhost is when the pool grows.
            machine = self._marks([old], "machine")
            same = [h for h in self._hosts if h == old or self._marks([h], "machine") & machine]
            led_by = same[0] if same else old
        if led_by and led_by not in self._config.schedulers and record.etcd is None:
            if self._live:
                raise Refused(
                    f"the queue and the history are on {led_by}; keep it as a <scheduler> while "
                    "you add the others, or start afresh after 'maxrm down'"
                )
            self._notes.warnings.append(("", f"the earlier history stays behind on {led_by}"))
            led_by = None
        if record.etcd is None:
            # One host begins the journal, and the others cannot lead until it has.
            led_by = led_by or next(h for h in self._config.schedulers if h in self._probed)
            if led_by not in self._probed:
                why = self._explained(led_by)
                raise Refused(f"the queue is on {led_by}, which cannot be used: {why}")
            is_new_host = led_by not in record.config.schedulers and not record.needs_journal
            if is_new_host and not self._probed[led_by].holdings.journal:
                record = journal_loss.with_new_journal(record)
        programs = {h: p.etcd for h, p in self._probed.items() if p.etcd and h in self._hosts}
        arranged = etcd_plan.arrange(
            self._config,
            before=record.etcd,
            led_by=led_by,
            addresses=self._addresses(self._hosts),
            programs=programs,
        )
        self._config, self._record = arranged.config, replace(record, etcd=arranged.plan)
        self._notes.facts += [("", note) for note in arranged.notes]

    def _marks(self, hosts: Sequence[str], kind: str) -> set[str]:
        return {getattr(self._probed[host], kind) for host in hosts if host in self._probed}

    def _next_record(self, accept_new_keys: bool) -> Record:
        config, record = self._config, self._record
        measured = {
            host.name: os_class_of(host, self._probed.get(host.name), config.monitor_by)
            or record.host_classes.get(host.name)
            for host in config.hosts
        }
        first = next(host for host in config.schedulers if host in self._probed)
        classes = {name: str(found or measured[first]) for name, found in measured.items()}
        record = replace(
            record,
            account=self._probed[first].user,
            behind=tuple(host for host in self._hosts if host not in self._probed),
            boot=record.boot and not self._alone,
            ssh=None if self._alone and not config.clusters else self._ssh_access(accept_new_keys),
        )
        addresses = None if self._alone else self._addresses(config.schedulers)
        return next_generation(record, config, classes, addresses)

    def _addresses(self, hosts: Sequence[str]) -> dict[str, str]:
        resolved = {
            route.name: route.address
            for route in self._reach.routes()
            if not re.fullmatch(r"localhost|127\..*|::1", route.address)
        }
        declared = {host.name: host.ip for host in self._config.hosts}
        return {h: declared[h] or resolved.get(h, h) for h in hosts}

    def _ssh_access(self, accept_new_keys: bool) -> SshAccess:
        old = self._record.ssh or SshAccess(
            job_key=new_ssh_key(), service_key=new_ssh_key(), jump_key=new_ssh_key()
        )
        pythons = {self._probed[host].python for host in self._hosts if host in self._probed}
        if any(host not in self._probed for host in self._hosts):
            pythons.update(old.pythons or [sys.executable])
        routes = tuple(route for route in self._reach.routes() if route.name not in self._dropped)
        known = self._reach.known_hosts()
        # The launcher reads no certificates, so a host that has one tells its plain keys.
        for route in routes:
            if f"@cert-authority {known_as(route)} " in known and route.name in self._probed:
                keys = self._probed[route.name].host_keys
                known += "".join(f"{known_as(route)} {key}\n" for key in keys if key)
        return replace(
            old,
            routes=routes,
            known_hosts=known,
            pythons=tuple(sorted(pythons, key=lambda path: ("/share/maxrm/" not in path, path))),
            accept_new_keys=accept_new_keys,
            cluster_key=old.cluster_key or new_ssh_key(),
        )

    def _start(self, hosts: list[str]) -> dict[str, HostChanges]:
        done: list[str] = []

        def start(host: str) -> HostChanges:
            errand = agent_protocol.Start(bundle_for(self._record, host))
            outcome: HostChanges = self._reach.call(
                host, errand, HostChanges, self._probed[host].python
            )
            done.append(host)
            self._progress(f"[{len(done)}/{len(hosts)}] {host}: services started")
            return outcome

        started, problems = self._reach.each(start, hosts)
        self._problems |= problems
        self._notes.take(started)
        return started

    def _arrange_clusters(self) -> None:
        record, live, pool_id = self._record, self._live, self._record.address.pool_id
        names = [cluster.name for cluster in record.config.clusters]
        for old in live.config.clusters if live else ():
            if live and live.ssh and old.name not in names:
                clusters.add_logins(self._reach, [old], None, live.ssh.known_hosts)
                clusters.withdraw(self._reach, pool_id, old, self._notes, "end")
        for name in names:
            assert record.ssh and record.ssh.cluster_key
            key = record.ssh.cluster_key.public
            try:
                clusters.grant(self._reach, pool_id, name, key, record.account, self._notes)
            except MaxrmError as error:
                advice = "your own jobs cannot go to this cluster until 'maxrm up' gets in"
                self._notes.warnings.append((name, f"{error}; {advice}"))

    def _stop_dropped(self, running: list[tuple[str, str]]) -> None:
        machines, homes = self._marks(self._hosts, "machine"), self._marks(self._hosts, "home")

        def stop(host: str) -> None:
            if host not in self._probed:
                raise self._problems[host]
            probed, pool_id = self._probed[host], self._record.address.pool_id
            if probed.machine not in machines:
                errand = agent_protocol.Stop(pool_id, self._config.state_dir, probed.home in homes)
                outcome: HostChanges = self._reach.call(host, errand, HostChanges, probed.python)
                guests = [(user, at) for user, at in running if at == host]
                guests += [(user, host) for user in outcome.other_users]
                stop_other_users_jobs(self._record, self._reach, guests, self._notes)
                self._progress(f"{host}: taken out of the pool")

        for host, error in self._reach.each(stop, self._dropped)[1].items():
            self._notes.warnings.append((host, f"is out of the pool, but was not cleaned: {error}"))

    def _await_reports(self, started: dict[str, HostChanges], *, may_be_lost: bool) -> bool:
        """False if no scheduler leads because the journal is lost."""
        self._progress("Waiting for the scheduler and the hosts' first reports")
        deadline, heard = time.monotonic() + _SCHEDULER_WAIT_S, False
        silent, status = list(started), None
        check_at = time.monotonic() + _LOSS_CHECK_S
        while silent and time.monotonic() < deadline:
            status = ask_status(self._record.membership, 1.0)
            if status and status.generation >= self._record.generation:
                if not heard:
                    deadline, heard = time.monotonic() + _HOSTS_WAIT_S, True
                silent = [h.name for h in status.hosts if h.state == "down" and h.name in started]
            if status and silent:
                time.sleep(0.1)
            if may_be_lost and not heard and not status and time.monotonic() > check_at:
                if self._turns_out_lost():
                    return False
                check_at = time.monotonic() + _LOSS_CHECK_S
        if not heard:
            first = next(host for host in self._config.schedulers if host in started)
            raise self._no_scheduler(status.master if status else first, answers=bool(status))
        advice = "has not reported; 'maxrm doctor' finds out why, such as a firewall"
        self._notes.warnings += [(host, advice) for host in silent]
        if status and status.journal_lost_at and not self._has_new_journal:
            since = format_moment(status.journal_lost_at)
            lost = f"the journal was lost, and begun anew at {since}; {journal_loss.RESTORE}"
            self._notes.warnings.append(("", lost))
        return True

    def _turns_out_lost(self) -> bool:
        """Some losses show only once the services run, such as an etcd that is empty."""
        record = self._record
        if self._has_new_journal:
            return False
        keepers = {*record.config.schedulers, *(record.etcd.shared.members if record.etcd else ())}
        self._probe([host for host in keepers if host in self._probed])
        seed = self._probed.get(seed_host_of(record))
        if record.needs_journal or (seed and seed.holdings.journal):
            return False
        return self._journal_is_lost() or why_nobody_leads(record.membership) == LOST

    def _no_scheduler(self, host: str, *, answers: bool) -> Unavailable:
        self._probe([host])
        probed = self._probed.get(host)
        if probed is None:
            why = self._explained(host)
        elif not answers and (excuse := why_nobody_leads(self._record.membership)):
            return Unavailable(f"no scheduler leads: {excuse}; 'maxrm doctor' may find out why")
        elif probed.port_taken and not answers:
            why = f"it listens, so let port {self._config.port} through the firewalls on the way"
        else:
            why = f"{probed.folder}/scheduler.log there ends with: {probed.last_words}"
        fault = "has not taken the new file" if answers else "does not answer"
        return Unavailable(f"the scheduler on {host} {fault}; {why}")

    def _explained(self, host: str) -> str:
        error = self._problems[host]
        if isinstance(error, remote.NotInstalled):
            return (
                f"{error}; 'maxrm up --install' copies it into your home there, or install it "
                f"at {sys.prefix} or on the PATH"
            )
        return str(error)

    def _note_problems(self) -> None:
        for host in (host for host in self._hosts if host in self._problems):
            if isinstance(self._problems[host], remote.Unreachable):
                self._notes.warnings.append(
                    (host, f"{self._problems[host]}; {self._prospect(host)}")
                )
            else:
                self._notes.failures.append((host, self._explained(host)))

    def _prospect(self, host: str) -> str:
        """What it takes for an unreachable host to join."""
        ssh = self._record.ssh
        routes = [route for route in ssh.routes if route.name == host] if ssh else []
        if not (
            ssh and routes and (ssh.accept_new_keys or f"{known_as(routes[0])} " in ssh.known_hosts)
        ):
            return "run 'maxrm up' when it is back, to confirm its host key"
        has_keys = self._live and host in self._live.slave_keys and host not in self._live.behind
        if has_keys or (len(self._probed) > 1 and len(self._marks(self._hosts, "home")) == 1):
            return "it joins by itself when it is back"
        return "it joins by itself when it is back if it shares your home, or else after 'maxrm up'"
