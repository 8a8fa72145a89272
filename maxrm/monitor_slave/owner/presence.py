"""The rules for input, desktop sessions and lasting load. There is no I/O and no clock here."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from maxrm.model.pools.lending import OwnerState
from maxrm.monitor_slave.metrics.displays import Display
from maxrm.monitor_slave.owner.logind import LoginSession

BRIEF_S = 10.0  # input that spans less than this is a touch
AFTER_TOUCH_S = 60.0  # shorter than the default grace time, so that a touch moves no job
REMEDY = "the owner should run maxrm owner install in that session, or lock the screen"

Cause = Literal["", "owner", "unknown", "claim", "memory", "sleep", "shutdown"]


class OwnerFinding(NamedTuple):
    state: OwnerState
    cause: Cause = ""
    reason: str = ""


ABSENT = OwnerFinding("absent")


class WatchedDesktop(NamedTuple):
    """A desktop whose input is sensed: by an account's watcher, or by the slave itself."""

    sensor: str
    display: str
    uid: int | None


class InputHistory:
    """When there was input on a desktop, and so until when the owner counts as there."""

    def __init__(self) -> None:
        self.last = self._first = -math.inf

    def note(self, at: float, idle_s: float, *, whole: bool = True) -> None:
        """Record input at a time. Without `whole`, earlier input is unknown, so it is no touch."""
        if at > self.last:
            if at - self.last > idle_s:
                self._first = at if whole else -math.inf
            self.last = at

    def ends_at(self, idle_s: float) -> float:
        touch = self.last - self._first < BRIEF_S
        return self.last + (min(idle_s, AFTER_TOUCH_S) if touch else idle_s)


def judge_desktops(
    sessions: Sequence[LoginSession], displays: Sequence[Display], watches: Sequence[WatchedDesktop]
) -> tuple[OwnerFinding, str]:
    """Judge the desktops whose input is not sensed. Also return the names of the sensors in use."""
    graphical = [session for session in sessions if session.graphical]
    unwatched = [each for each in graphical if not _watched(each.uid, each.display, watches)]
    findings = [_judge_session(session) for session in unwatched]
    sensors = {watch.sensor for watch in watches}
    if any(finding.state != "unknown" for finding in findings):
        sensors.add("logind")
    # A display manager may run its session's X server as root.
    explained = {each.uid for each in graphical} | ({0, None} if graphical else set())
    findings += [
        _unknown(f"the desktop on {display.name} cannot be sensed")
        for display in displays
        if display.uid not in explained and not _watched(display.uid, display.name, watches)
    ]
    order = ("present", "unknown", "absent")
    worst = min(findings, key=lambda finding: order.index(finding.state), default=ABSENT)
    return worst, "+".join(sorted(sensors)) or ("none" if findings else "terminal")


def _watched(uid: int | None, display: str, watches: Sequence[WatchedDesktop]) -> bool:
    return any(
        watch.display == display or (uid is not None and watch.uid == uid) for watch in watches
    )


def _judge_session(session: LoginSession) -> OwnerFinding:
    if session.greeter:
        return OwnerFinding("absent", "", "at the login screen")
    if session.locked:
        return OwnerFinding("absent", "", "the session is locked")
    if session.idle or not session.active:
        return OwnerFinding("absent", "", "the session is idle")
    if session.hints:
        return OwnerFinding("present", "owner", "a desktop session is in use")
    return _unknown(f"the desktop of {session.user} is unlocked and has never reported idleness")


def _unknown(problem: str) -> OwnerFinding:
    return OwnerFinding("unknown", "unknown", f"{problem}; {REMEDY}")


class SustainedCondition:
    """A condition that counts once it has held twice in a row, and for a while after it stops."""

    def __init__(self) -> None:
        self._held = False
        self._counted_at = -math.inf

    def note(self, holds: bool, now: float) -> None:
        if holds and self._held:
            self._counted_at = now
        self._held = holds

    def counts(self, now: float, linger_s: float) -> bool:
        return now - self._counted_at < linger_s
