"""Runs a scheduler whose journal is in etcd: first as a spare, then perhaps as the master.

A master never turns back into a spare. It exits, and the node daemon starts a new process.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from maxrm.model.errors import Unavailable
from maxrm.monitor_master.feed import MonitorFeed
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.master import Master
from maxrm.scheduler.resources import SchedulerResources
from maxrm.scheduler.spare import etcd_access, seeding
from maxrm.scheduler.spare.etcd_maintenance import EtcdMaintenance
from maxrm.scheduler.spare.follower import JournalFollower
from maxrm.scheduler.spare.health_check import LeaderHealthCheck
from maxrm.scheduler.spare.history_sync import HistorySync
from maxrm.scheduler.spare.standby import Standby
from maxrm.scheduler.standalone import run_standalone
from maxrm.scheduler.store.etcd_journal import EtcdJournal
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.journal import Restart

log = logging.getLogger(__name__)

_LIST_SPARES_S = 0.5
_STUCK_S = 150.0  # a master stuck for this long gives up its lease, even if no spare deposes it


def run_with_etcd(resources: SchedulerResources, history: History) -> None:
    def open_journal() -> EtcdJournal:
        return etcd_access.open_journal(resources.folder, lambda: resources.deployment)

    assert resources.deployment.etcd is not None
    journal = open_journal()
    is_seed_host = resources.deployment.etcd.seed_host == resources.deployment.host
    if is_seed_host and seeding.has_local_journal(resources.folder):
        if not _is_reachable(journal):
            log.info("etcd does not answer yet, so the journal stays here and there is no spare")
            reached = threading.Event()
            _start_thread(lambda: _wait_until_reachable(journal, reached))
            run_standalone(resources, history, reached.is_set)
            return
        seeding.export_local_journal(resources.folder, history)

    history_sync = HistorySync(resources, history.path)
    health_check = LeaderHealthCheck(resources, open_journal())
    maintenance = EtcdMaintenance(open_journal(), lambda: resources.deployment)
    _start_thread(maintenance.run)
    _start_thread(history_sync.run)
    _start_thread(health_check.run)
    follower = JournalFollower(resources, journal, history, history_sync)
    try:
        if epoch := Standby(resources, journal, history, follower, health_check).run():
            _lead(resources, journal, follower, maintenance, epoch)
    finally:
        if follower.lease:
            follower.lease.release()


def _lead(
    resources: SchedulerResources,
    journal: EtcdJournal,
    follower: JournalFollower,
    maintenance: EtcdMaintenance,
    epoch: int,
) -> None:
    lease = follower.lease
    host = resources.deployment.host
    settings = etcd_access.settings_needing_restart(resources.deployment)
    assert lease is not None and follower.replica is not None
    ticked_at = listed_at = time.monotonic()

    def on_tick(context: RequestContext) -> None:
        nonlocal ticked_at, listed_at
        ticked_at, context.alarms = time.monotonic(), maintenance.alarms
        if etcd_access.settings_needing_restart(context.deployment) != settings:
            raise Restart("the settings for etcd have changed")
        if ticked_at - listed_at > _LIST_SPARES_S:
            with suppress(Unavailable):
                live = etcd_access.live_schedulers(journal)
                named = context.deployment.config.schedulers
                context.spares = tuple(name for name in named if live.get(name) and name != host)
            listed_at = time.monotonic()

    lease.stop_reason = lambda: "its loop is stuck" * (time.monotonic() - ticked_at > _STUCK_S)
    lease.on_lost = _step_down
    if lease.lost:
        _step_down(lease.lost)
    resources.feed = MonitorFeed(resources.zmq_context, resources.deployment)
    Master(resources, follower.replica, epoch, on_tick).run()


def _step_down(why: str) -> None:
    """Exit at once. The lease's thread calls this, as the main loop may be stuck."""
    log.warning("no longer the master, as %s; restarting as a spare", why)
    os._exit(1)


def _is_reachable(journal: EtcdJournal) -> bool:
    try:
        journal.status(1.0)
    except Unavailable:
        return False
    return True


def _wait_until_reachable(journal: EtcdJournal, reached: threading.Event) -> None:
    while not _is_reachable(journal):
        time.sleep(0.5)
    reached.set()


def _start_thread(work: Callable[[], None]) -> None:
    """Start a thread that the scheduler cannot do without. If it fails, the process exits."""

    def run() -> None:
        try:
            work()
        except Exception:
            log.exception("restarting after a fault")
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()
