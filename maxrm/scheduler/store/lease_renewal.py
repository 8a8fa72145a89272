"""Renews the leases of running jobs while the journal takes no writes, as on a full disk.

Nothing can be decided then, so the attempts that the journal names stay the current ones, and
renewing them cannot make a job run twice. No lease is longer than the longest that the journal
records, and whoever leads next waits that long before it gives up on an attempt.
"""

from collections import defaultdict

from maxrm.scheduler.core.execution.links import closed_times
from maxrm.scheduler.core.state.durable import State
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.wire.messages.launcher import Connect, Deliver, LinkDown, Reported, ToLauncher
from maxrm.wire.messages.orders import Renew, Roster

_LinkKey = tuple[str, str]  # a user and a host
_Lease = tuple[str, int, bool]  # as in Renew

_FIRST_RETRY_S = 0.25
_LONGEST_RETRY_S = 15.0
_CLUSTER_RETRY_FACTOR = 8  # a cluster may ban a host whose logins fail often


class LeaseRenewal:
    def __init__(self, committed: State) -> None:
        """`committed` must be exactly what the journal holds. No reference to it is kept."""
        self._longest_lease_s = committed.ledger.longest_lease_s
        self._attempts: dict[_LinkKey, dict[_Lease, float | None]] = defaultdict(dict)
        for job in committed.placed.values():
            submission, attempt = committed.submissions[job.number], job.attempts[-1]
            # Nobody can thaw the members of a job meanwhile, so those of a frozen one stay paused.
            paused = job.preempted or (bool(attempt.other_hosts) and job.phase == "suspended")
            for host in attempt.hosts:
                limit_s = submission.spec.time_limit_s if host == attempt.host else None
                self._attempts[submission.user, host][job.id, attempt.number, paused] = limit_s
        self._failures: dict[_LinkKey, int] = {}
        self._connect_at = dict.fromkeys(self._attempts, 0.0)

    def handle(self, core: LeaderState, event: Reported | LinkDown, now: float) -> list[ToLauncher]:
        """Answer a roster with a renewal, and plan to reopen a link that broke.

        Other reports are left unacknowledged, so their runners repeat them in later rosters.
        """
        key = (event.user, event.host)
        if key not in self._attempts:
            return []
        if isinstance(event, LinkDown):
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            delay_s = min(_FIRST_RETRY_S * 2 ** min(failures, 10), _LONGEST_RETRY_S)
            factor = 1 if event.host in core.hosts.by_name else _CLUSTER_RETRY_FACTOR
            self._connect_at[key] = now + delay_s * factor
            return []
        if not isinstance(event.report, Roster):
            return []
        self._failures.pop(key, None)
        attempts, lease_s = self._attempts[key], min(core.config.lease_s, self._longest_lease_s)
        closed = closed_times(core, event.host)
        order = Renew(
            event.report.clock, lease_s, tuple(attempts), closed, tuple(attempts.values())
        )
        return [Deliver(*key, order)]

    def reconnect_all(self) -> None:
        """Call when a new launcher has started, which has no links."""
        self._connect_at = dict.fromkeys(self._attempts, 0.0)

    def connections_due(self, now: float) -> list[ToLauncher]:
        due = [key for key, at in self._connect_at.items() if at <= now]
        for key in due:
            del self._connect_at[key]
        return [Connect(*key) for key in due]
