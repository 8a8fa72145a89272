"""The life of a scheduler whose journal is in etcd: first a spare, then perhaps the master.

It never goes back from master to spare. It ends, and its keeper starts a fresh one.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import maxrm.scheduler.api.handlers.spares  # noqa: F401 - adds the answerers
from maxrm.model.errors import Unavailable
from maxrm.monitor_master.feed import MonitorFeed
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.master import Master, SchedulerResources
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

_ROLL_S = 0.5
_STUCK_S = 150.0  # for a master that no spare deposes


def run_with_etcd(post: SchedulerResources, history: History) -> None:
    def open_journal() -> EtcdJournal:
        return etcd_access.open_journal(post.folder, lambda: post.deployment)

    assert post.deployment.etcd is not None
    journal = open_journal()
    if post.deployment.etcd.seed_host == post.deployment.host and seeding.has_local_journal(
        post.folder
    ):
        if not _answers(journal):
            log.info("etcd does not answer yet, so the journal stays here and there is no spare")
            reached = threading.Event()
            _start(lambda: _await(journal, reached))
            run_standalone(post, history, reached.is_set)
            return
        seeding.export_local_journal(post.folder, history)

    archivist, examiner = HistorySync(post, history.path), LeaderHealthCheck(post, open_journal())
    upkeep = EtcdMaintenance(open_journal(), lambda: post.deployment)
    _start(upkeep.run)
    _start(archivist.run)
    _start(examiner.run)
    follower = JournalFollower(post, journal, history, archivist)
    try:
        if epoch := Standby(post, journal, history, follower, examiner).run():
            _lead(post, journal, follower, upkeep, epoch)
    finally:
        if follower.lease:
            follower.lease.give_up()


def _lead(
    post: SchedulerResources,
    journal: EtcdJournal,
    follower: JournalFollower,
    upkeep: EtcdMaintenance,
    epoch: int,
) -> None:
    lease, host, basis = (
        follower.lease,
        post.deployment.host,
        etcd_access.settings_needing_restart(post.deployment),
    )
    assert lease is not None and follower.replica is not None
    ticked_at = called_at = time.monotonic()

    def on_tick(desk: RequestContext) -> None:
        nonlocal ticked_at, called_at
        ticked_at, desk.alarms = time.monotonic(), upkeep.alarms
        if etcd_access.settings_needing_restart(desk.deployment) != basis:
            raise Restart("the settings for etcd have changed")
        if ticked_at - called_at > _ROLL_S:
            with suppress(Unavailable):
                roll, named = (
                    etcd_access.live_schedulers(journal),
                    desk.deployment.config.schedulers,
                )
                desk.spares = tuple(name for name in named if roll.get(name) and name != host)
            called_at = time.monotonic()

    lease.objection = lambda: "its loop is stuck" * (time.monotonic() - ticked_at > _STUCK_S)
    lease.when_lost = _abdicate
    if lease.lost:
        _abdicate(lease.lost)
    post.feed = MonitorFeed(post.context, post.deployment)
    Master(post, follower.replica, epoch, on_tick).run()


def _abdicate(why: str) -> None:
    """From the lease's thread, as the loop may be stuck."""
    log.warning("no longer the master, as %s; restarting as a spare", why)
    os._exit(1)


def _answers(journal: EtcdJournal) -> bool:
    try:
        journal.look(1.0)
    except Unavailable:
        return False
    return True


def _await(journal: EtcdJournal, reached: threading.Event) -> None:
    while not _answers(journal):
        time.sleep(0.5)
    reached.set()


def _start(work: Callable[[], None]) -> None:
    """A thread without which this scheduler would only seem to be well."""

    def run() -> None:
        try:
            work()
        except Exception:
            log.exception("restarting after a fault")
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()
