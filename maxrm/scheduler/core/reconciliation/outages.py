"""Handles broken links, expired leases, and what a lost launcher or leader left unfinished."""

from maxrm.scheduler.core.events import Configured, LauncherRestarted, Ticked
from maxrm.scheduler.core.execution import host_health
from maxrm.scheduler.core.execution.links import connect, link_to, send_clean_up
from maxrm.scheduler.core.migration import moves
from maxrm.scheduler.core.reconciliation import absent_images, endings
from maxrm.scheduler.core.state.leader import LeaderState, Link
from maxrm.scheduler.core.state.records import LeaseChanged, SavingChanged
from maxrm.wire.messages.launcher import LinkDown
from maxrm.wire.messages.orders import StopAttempt

_FIRST_RETRY_S = 0.25
_LONGEST_RETRY_S = 15.0
_CLUSTER_RETRY_FACTOR = 8  # a cluster may ban a host whose logins fail often


def link_down(core: LeaderState, event: LinkDown) -> None:
    link = link_to(core, event.user, event.host)
    was_open, link.clock, link.connecting = link.clock is not None, None, False
    link.stopping.clear()  # the first roster of the next link shows what is left
    for run in list(link.runs.values()):
        core.state.touched[run.job.number] = run.submission
        move = core.migration.moves.get(run.job.id)
        if move and move.source is run:
            moves.fire(core, move, "source link broke", f"the link to {link.host} broke")
    if event.reason and not was_open:
        _could_not_open(core, link, event.reason)
    elif link.runs or event.reason:
        connect(core, link)


def _could_not_open(core: LeaderState, link: Link, reason: str) -> None:
    if reason != link.problem:
        core.log(f"{link.host} cannot be reached as {link.user}: {reason}")
    if not link.failures:
        link.failing_since = core.now.steady
    link.problem, link.failures = reason, link.failures + 1
    retry_s = min(_FIRST_RETRY_S * 2 ** min(link.failures, 10), _LONGEST_RETRY_S)
    if link.host not in core.hosts.by_name:
        retry_s *= _CLUSTER_RETRY_FACTOR
    link.retry_at = core.now.steady + retry_s
    core.runners.unreachable.setdefault(link.user, set()).add(link.host)
    core.changed_hosts.add(link.host)
    if link.user == core.account and link.failures == 1:
        host_health.count_failure(core, link.host, reason)
    for run in list(link.runs.values()):
        move = core.migration.moves.get(run.job.id)
        if move and move.target is run:
            moves.target_failed(core, move, reason)
        elif not run.sent:
            endings.withdraw(core, run, "not_started", reason)
        elif run.job.cancelling:
            endings.withdraw(core, run, "cancelled", "it is killed when its host is back")
            send_clean_up(core, link, StopAttempt(*run.key, "lost"))


def launcher_restarted(core: LeaderState, _: LauncherRestarted) -> None:
    core.migration.copies.clear()
    for move in list(core.migration.moves.values()):
        moves.fire(core, move, "interrupted", "the launcher restarted")
    for link in list(core.runners.links.values()):
        link_down(core, LinkDown(link.user, link.host, ""))


def close_inherited_moves(core: LeaderState, _: Configured) -> None:
    """A new leader does not carry on its predecessor's moves, and tells their users so."""
    for run in core.runs.values():
        if run.job.saving and not (run.job.id in core.migration.moves or run.evicting):
            core.record(SavingChanged(run.job.id, False))
            moves.note_problem(
                core, run, "the scheduler was lost before it had finished; try again"
            )


def check_links_and_timeouts(core: LeaderState, _: Ticked) -> None:
    if not core.due("links", 0.5):
        return
    now = core.now.steady
    for user, host in core.state.ledger.strays:
        link_to(core, user, host)
    for link in list(core.runners.links.values()):
        if link.runs and now > link.expires_at:
            _expire_leases(core, link)
        if link.clock is None and not link.connecting and now >= link.retry_at:
            _retry(core, link)
    for move in [move for move in core.migration.moves.values() if now > move.deadline]:
        moves.fire(core, move, "interrupted", "the checkpoint or its copy took too long")
        move.source.next_review_at = now + moves.RETRY_S
    if (
        core.state.ledger.longest_lease_s > core.config.lease_s
        and now > core.runners.old_leases_end_at
    ):
        core.record(LeaseChanged(core.config.lease_s))
    absent_images.expire_waits(core)
    for id, hosts in list(core.backoff.paused_hosts.items()):
        core.backoff.paused_hosts[id] = {
            host: until for host, until in hosts.items() if until > now
        }
        if not core.backoff.paused_hosts[id]:
            del core.backoff.paused_hosts[id]


def _retry(core: LeaderState, link: Link) -> None:
    host = core.hosts.by_name.get(link.host)
    has_orphans = (link.user, link.host) in core.state.ledger.strays
    awaited = link.failures and core.state.unfinished[link.user]
    exists = host.up if host else _may_log_in_to_cluster(core, link)
    if link.runs or ((has_orphans or awaited) and exists):
        connect(core, link)
    elif not has_orphans and not awaited:
        core.runners.unreachable.get(link.user, set()).discard(link.host)
        del core.runners.links[link.user, link.host]


def _may_log_in_to_cluster(core: LeaderState, link: Link) -> bool:
    """Leaving the pool ends a user's jobs on a cluster, and locks the pool out there."""
    is_user = link.user == core.account or link.user in core.state.ledger.keys.values()
    return is_user and any(link.host == cluster.name for cluster in core.config.clusters)


def _expire_leases(core: LeaderState, link: Link) -> None:
    """Give up the link's leased attempts. Their leases have expired, so they are frozen or dead."""
    for run in list(link.runs.values()):
        move = core.migration.moves.get(run.job.id)
        if not run.sent or run.ended:
            continue
        if move and move.target is run:
            moves.target_failed(core, move, "it stopped answering")
        elif run.job.leased or run.submission.spec.interactive:
            core.log(f"the lease of job {run.job.id} on {link.host} has expired")
            absent_images.expect_image(core, run)
            endings.withdraw(core, run, "lost", "the host did not answer within the lease")
            send_clean_up(core, link, StopAttempt(*run.key, "lost"))
