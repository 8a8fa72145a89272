"""The jobs that are registered here, and what each is told to do."""

import os
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from maxrm.model.pools.lending import Guest, Lending, PastGuest
from maxrm.model.units import format_size
from maxrm.monitor_slave.guest_history import GuestHistory
from maxrm.monitor_slave.local_server import LocalConnection
from maxrm.monitor_slave.metrics.load import ResourceShare
from maxrm.monitor_slave.owner.presence import OwnerFinding
from maxrm.system.accounts import user_name
from maxrm.system.linux import proc
from maxrm.wire.messages.owner import HEARTBEAT_S, RegisterGuest, Verdict

_NOTHING = ResourceShare(0.0, 0)
_LONGEST_TEXT = 200
_INTERACTIVE_CPUS = 0.01  # enough for a shell to echo what is typed


@dataclass(slots=True, eq=False)
class _RegisteredGuest:
    registration: RegisterGuest
    pid: int
    user: str
    started_at: float
    sent: Verdict | None = None
    ready: bool = False
    excess: Verdict | None = None  # set for good once it is over the owner's limits
    throttle: float | None = None  # the CPUs' worth of time that other work leaves it
    asked_to_stop_at: float | None = None  # until it has frozen
    freeze_s: float | None = None

    def verdict(self, common: Verdict) -> Verdict:
        verdict = self.excess if self.excess and common.action != "leave" else common
        return verdict if self.throttle is None else replace(verdict, cpus=self.throttle)


def verdict_for(finding: OwnerFinding, own: bool, deadline_s: float | None) -> Verdict:
    if finding.state == "asleep":
        return Verdict("leave", finding.cause, finding.reason, deadline_s, own)
    if own or finding.state == "absent":
        return Verdict("run", own=own)
    leaves = finding.cause in ("claim", "memory")
    return Verdict("leave" if leaves else "freeze", finding.cause, finding.reason)


class GuestTable:
    def __init__(self, history: GuestHistory) -> None:
        self.history = history
        self._guests: dict[LocalConnection, _RegisteredGuest] = {}  # the oldest first
        self._runners: set[LocalConnection] = set()
        self._heartbeat_at = 0.0
        self._host_cpus = len(os.sched_getaffinity(0))

    def __len__(self) -> int:
        return len(self._guests)

    @property
    def roots(self) -> frozenset[int]:
        """The pids of runners and supervisors. They and their descendants are not the owner's."""
        pids = [link.pid for link in self._runners] + [each.pid for each in self._guests.values()]
        return frozenset(pid for pid in pids if pid > 1)

    @property
    def runners(self) -> frozenset[int]:
        return frozenset(link.pid for link in self._runners)

    @property
    def uids(self) -> frozenset[int]:
        return frozenset(link.uid for link in (*self._runners, *self._guests))

    @property
    def all_ready(self) -> bool:
        return all(guest.ready for guest in self._guests.values())

    def add_runner(self, link: LocalConnection) -> None:
        self._runners.add(link)

    def add(self, link: LocalConnection, registration: RegisterGuest, unix_time: float) -> None:
        """Register a guest. Another account's pid is ignored, as it could hide the owner's work."""
        pid = (
            registration.pid
            if registration.pid and _may_be_of(registration.pid, link.uid)
            else link.pid
        )
        self._guests[link] = _RegisteredGuest(registration, pid, user_name(link.uid), unix_time)

    def mark_ready(self, link: LocalConnection) -> None:
        if guest := self._guests.get(link):
            guest.ready = True

    def mark_frozen(self, link: LocalConnection, now: float) -> None:
        if (guest := self._guests.get(link)) and guest.asked_to_stop_at is not None:
            guest.freeze_s = max(guest.freeze_s or 0.0, now - guest.asked_to_stop_at)
            guest.asked_to_stop_at = None

    def remove(self, link: LocalConnection, unix_time: float) -> None:
        if guest := self._guests.pop(link, None):
            self.history.add(
                PastGuest(
                    job=guest.registration.job[:_LONGEST_TEXT],
                    name=guest.registration.name[:_LONGEST_TEXT],
                    user=guest.user,
                    started_at=guest.started_at,
                    ended_at=unix_time,
                    present_s=max(unix_time - guest.started_at, 0.0),
                    freeze_s=guest.freeze_s,
                )
            )
        self._runners.discard(link)

    def limit(self, lending: Lending, owner: str | None, shares: dict[int, ResourceShare]) -> None:
        """Mark for eviction the newest guests that do not fit in what the owner lends."""
        cpus = memory_mib = 0
        for guest in self._guests.values():
            if guest.user == owner or guest.excess:
                continue
            used_mib = shares.get(guest.pid, _NOTHING).memory_mib
            if lending.cpus is not None and cpus + guest.registration.cpus > lending.cpus:
                guest.excess = Verdict("leave", "claim", f"the owner lends {lending.cpus} CPUs")
            elif lending.memory_mib is not None and memory_mib + used_mib > lending.memory_mib:
                lent = format_size(lending.memory_mib)
                guest.excess = Verdict("leave", "memory", f"the owner lends {lent} of memory")
            else:
                cpus, memory_mib = cpus + guest.registration.cpus, memory_mib + used_mib

    def throttle(self, finding: OwnerFinding, owner: str | None, other_cpus: int) -> bool:
        """Take the CPUs that other work needs from the guests. True if any could give up some.

        Whole CPUs are taken, since a guest that was only slowed would still share one with that
        work. The newest batch guests give theirs first.
        """
        cpus, running = self._host_cpus, {}
        for guest in reversed(self._guests.values()):
            guest.throttle, asked = None, guest.registration
            if finding.state == "absent" or asked.interactive or guest.user == owner:
                running[guest] = cpus if asked.all_cpus else min(asked.cpus, cpus)
        lacking = other_cpus and other_cpus + sum(running.values()) - cpus
        able = [g for g in running if g.registration.can_throttle and g.user != owner]
        for guest in sorted(able, key=lambda each: each.registration.interactive):
            if lacking > 0:
                least = _INTERACTIVE_CPUS if guest.registration.interactive else 0.0
                guest.throttle = max(running[guest] - lacking, least)
                lacking -= running[guest]
        return bool(able)

    def send_verdicts(
        self, finding: OwnerFinding, owner: str | None, deadline_s: float | None, now: float
    ) -> None:
        """Send each guest its verdict, if that is new or a heartbeat is due."""
        heartbeat = now >= self._heartbeat_at
        if heartbeat:
            self._heartbeat_at = now + HEARTBEAT_S / 2 - 0.1
        verdicts = [verdict_for(finding, own, deadline_s) for own in (False, True)]
        for link, guest in self._guests.items():
            verdict = guest.verdict(verdicts[guest.user == owner])
            sent = guest.sent
            changed = sent is None or (sent.action, sent.cause) != (verdict.action, verdict.cause)
            if changed or heartbeat or (sent and sent.cpus != verdict.cpus):
                link.send(verdict)
                guest.sent = verdict
                guest.ready &= not changed
            if verdict.action == "run":
                guest.asked_to_stop_at = None
            elif sent and sent.action == "run":
                guest.asked_to_stop_at = now

    def listing(
        self, finding: OwnerFinding, owner: str | None, shares: dict[int, ResourceShare]
    ) -> tuple[Guest, ...]:
        return tuple(
            Guest(
                job=guest.registration.job[:_LONGEST_TEXT],
                name=guest.registration.name[:_LONGEST_TEXT],
                user=guest.user,
                state=_state(guest, verdict_for(finding, guest.user == owner, None)),
                cpu_percent=round(shares.get(guest.pid, _NOTHING).cpu_percent, 1),
                memory_mib=shares.get(guest.pid, _NOTHING).memory_mib,
                started_at=guest.started_at,
                pid=guest.pid,
                freeze_s=guest.freeze_s,
            )
            for guest in self._guests.values()
        )


def _state(
    guest: _RegisteredGuest, common: Verdict
) -> Literal["running", "frozen", "yielding", "leaving"]:
    action = guest.verdict(common).action
    if action == "run":
        return "running"
    if action == "leave":
        return "leaving"
    return "yielding" if guest.registration.interactive else "frozen"


def _may_be_of(pid: int, uid: int) -> bool:
    """Whether the process belongs to the user. It is also True for one that /proc hides."""
    try:
        return int(proc.fields(pid)[b"Uid"].split()[0]) == uid
    except (OSError, LookupError):
        return True
