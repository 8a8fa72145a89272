"""The life of a scheduler whose journal is in etcd: first a spare, then perhaps the master.

It never goes back from master to spare. It ends, and its keeper starts a fresh one.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import maxrm.scheduler.spare.answers  # noqa: F401 - adds the answerers
from maxrm.model.errors import Unavailable
from maxrm.monitor_master.feed import MonitorFeed
from maxrm.scheduler.alone import lead_alone
from maxrm.scheduler.desk.registry import Desk
from maxrm.scheduler.master import Master, Post
from maxrm.scheduler.spare import access, seeding
from maxrm.scheduler.spare.archivist import Archivist
from maxrm.scheduler.spare.etcd_upkeep import EtcdUpkeep
from maxrm.scheduler.spare.examiner import Examiner
from maxrm.scheduler.spare.follower import Follower
from maxrm.scheduler.spare.standby import Standby
from maxrm.scheduler.store.etcd_journal import EtcdJournal
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.journal import Restart

log = logging.getLogger(__name__)

_ROLL_S = 0.5
_STUCK_S = 150.0  # for a master that no spare deposes


def run_with_etcd(post: Post, history: History) -> None:
    def open_journal() -> EtcdJournal:
        return access.open_journal(post.folder, lambda: post.deployment)

    assert post.deployment.etcd is not None
    journal = open_journal()
    if post.deployment.etcd.seed_host == post.deployment.host and seeding.has_own_journal(
        post.folder
    ):
        if not _answers(journal):
            log.info("etcd does not answer yet, so the journal stays here and there is no spare")
            reached = threading.Event()
            _start(lambda: _await(journal, reached))
            lead_alone(post, history, reached.is_set)
            return
        seeding.pack_up(post.folder, history)

    archivist, examiner = Archivist(post, history.path), Examiner(post, open_journal())
    upkeep = EtcdUpkeep(open_journal(), lambda: post.deployment)
    _start(upkeep.run)
    _start(archivist.run)
    _start(examiner.run)
    follower = Follower(post, journal, history, archivist)
    try:
        if epoch := Standby(post, journal, history, follower, examiner).run():
            _lead(post, journal, follower, upkeep, epoch)
    finally:
        if follower.lease:
            follower.lease.give_up()


def _lead(
    post: Post, journal: EtcdJournal, follower: Follower, upkeep: EtcdUpkeep, epoch: int
) -> None:
    lease, host, basis = follower.lease, post.deployment.host, access.basis(post.deployment)
    assert lease is not None and follower.replica is not None
    ticked_at = called_at = time.monotonic()

    def on_tick(desk: Desk) -> None:
        nonlocal ticked_at, called_at
        ticked_at, desk.alarms = time.monotonic(), upkeep.alarms
        if access.basis(desk.deployment) != basis:
            raise Restart("the settings for etcd have changed")
        if ticked_at - called_at > _ROLL_S:
            with suppress(Unavailable):
                roll, named = access.call_roll(journal), desk.deployment.config.schedulers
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
