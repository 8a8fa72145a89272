"""What an attempt must do, given its situation. No I/O and no clock: only decisions."""

import math
import signal
from typing import Literal

from msgspec import Struct

from maxrm.model.failures import FailureKind
from maxrm.model.jobs import Outcome
from maxrm.model.units import format_duration
from maxrm.wire.messages.orders import Launch
from maxrm.wire.messages.owner import Verdict

WARNING_S = 3.0  # from TERM to KILL
SAVING_S = 30.0  # for a program to save its own state
URGENT_SAVING_S = 5.0  # the same, when the owner lacks memory or a GPU
GPU_PATIENCE_S = 2.0  # frozen, in case the owner only brushed the mouse
MOVING_S = 15.0  # for the scheduler to move an interactive job that must go
HUNG_S = (
    5.0  # a file system that has not answered for so long is not waited for, by one who must go
)
HUNG_START_S = 15.0  # the same for a start, which may have to wait for a mount
_SILENT_SLAVE_RESTORE_S = 2.0
_DUMP_S, _DUMP_MIB_PER_S = 10.0, 25.0  # what a checkpoint may take on a slow disk
_MARGIN_S = 2.0
LEASE_EXPIRED = "its lease lapsed while it waited for its files"

FrozenFor = Literal["", "owner", "lease", "slave_silent"]
Step = Literal["start", "checkpoint", "finish"]  # what may wait for the job's files
RUN = Verdict("run")


class AttemptConditions(Struct, kw_only=True):
    """All that the decisions rest on. Moments are on the boot clock, but `wall` and `closed`."""

    launch: Launch
    movable: bool
    lease_until: float
    closed: tuple[tuple[float, float], ...] = ()
    paused: bool = False
    verdict: Verdict | None = RUN  # None while the slave is silent
    awaits_verdict: bool = False  # it is a guest, and the slave has had no time to answer yet
    verdict_since: float = 0.0
    own: bool = False  # it is the job of the host's named owner
    now: float = 0.0
    wall: float = 0.0
    ran_s: float = 0.0  # of this attempt
    memory_mib: float = 0.0


class EndRequest(Struct, frozen=True):
    """An attempt must end. With `save`, its work is kept if that can be done."""

    outcome: Outcome
    detail: str = ""
    warning_s: float = 0.0
    save: bool = False
    saving_s: float = SAVING_S


class AttemptResult(Struct, frozen=True):
    outcome: Outcome
    detail: str = ""
    exit_code: int | None = None
    signal: int | None = None
    kind: FailureKind = "unknown"


class CheckpointFailure(Struct, frozen=True):
    """Why no image could be made."""

    reason: str
    kind: FailureKind = "unknown"


def may_execute(s: AttemptConditions) -> bool:
    """False if another attempt of the job may be running, so that even a warning is ruled out."""
    return not s.paused and has_lease(s)


def has_lease(s: AttemptConditions) -> bool:
    return not (s.launch.leased and s.now >= s.lease_until)


def frozen_for(s: AttemptConditions) -> FrozenFor:
    """The host's own reason for the job not to run now."""
    # A job that was frozen before the host slept cannot run on waking before its lease is checked.
    if s.launch.leased and (s.now >= s.lease_until or _cause(s) == "sleep"):
        return "lease"
    if not _yields(s) or (s.launch.interactive and not s.awaits_verdict):
        return ""
    if s.verdict is None:
        return "slave_silent"
    return "owner" if _owner_wants_host(s) else ""


def wanted_away(s: AttemptConditions) -> bool:
    """An interactive job should give way, and move if it can."""
    if not s.launch.interactive:
        return False
    return _owner_wants_host(s) or (s.movable and _closes_within(s, _time_to_leave_s(s) + MOVING_S))


def must_end(s: AttemptConditions) -> EndRequest | None:
    launch = s.launch
    if launch.memory_mib is not None and s.memory_mib > launch.memory_mib:
        used = f"it used {math.ceil(s.memory_mib)} MiB, over its limit of {launch.memory_mib} MiB"
        return EndRequest("memory_limit", used)
    if _time_left_s(s) <= 0:
        limit = format_duration(launch.time_limit_s or 0)
        return EndRequest("time_limit", f"it reached its time limit of {limit}", WARNING_S)
    if _closes_within(s, _time_to_leave_s(s)):
        return eviction("the host is closed for maintenance or a reservation")
    return _must_end_for_owner(s)


def refuse_restore(s: AttemptConditions) -> EndRequest | None:
    """A restore would use the owner's memory and disk, and its job had better try another host."""
    reason = frozen_for(s)
    if reason == "owner":
        return eviction("the owner is using the host")
    if reason == "slave_silent" and s.now - s.verdict_since >= _SILENT_SLAVE_RESTORE_S:
        return eviction("the host's monitor is silent, so its owner cannot be sensed")
    return None


def give_up_waiting(
    s: AttemptConditions,
    step: Step,
    leaving: EndRequest | None,
    waited_s: float,
    hung: tuple[str, float],
) -> AttemptResult | None:
    """How to end an attempt whose supervisor is held up, or None to go on waiting.

    `hung` is a path of the job's, and for how long its file system has not answered.
    """
    path, hung_s = hung
    detail = f"the file system of {path} does not answer"
    leaving = leaving or (None if step == "finish" else must_end(s))
    if leaving and not leaving.save and step != "finish" and waited_s >= 1.0:
        return AttemptResult(leaving.outcome, leaving.detail)
    if not has_lease(s) and (step == "start" or (step == "finish" and hung_s >= 1.0)):
        return AttemptResult("lost", LEASE_EXPIRED)
    if leaving and hung_s >= HUNG_S:
        return AttemptResult(leaving.outcome, f"{leaving.detail}; {detail}".removeprefix("; "))
    if step == "start" and hung_s >= HUNG_START_S:
        return AttemptResult("not_started", detail, kind="files_hung")
    return None


def first_signal_delay_s(launch: Launch, attempt: int) -> float:
    """How much later than usual a program gets its first periodic --checkpoint-signal.

    An exit soon after that signal counts as saving, though the job may have finished. So every
    second attempt leaves it that time to finish before the signal, and it cannot repeat for ever.
    """
    is_ambiguous = launch.checkpoint_signal and launch.checkpoint_exit_code is None
    if is_ambiguous and not launch.movable and launch.ran_s and attempt % 2 == 0:
        return min(launch.checkpoint_every_s or 0.0, SAVING_S)
    return 0.0


def eviction(detail: str, saving_s: float = SAVING_S) -> EndRequest:
    return EndRequest("evicted", detail, WARNING_S, save=True, saving_s=saving_s)


def end_for_stop_order(outcome: Outcome) -> EndRequest:
    """What a StopAttempt asks for."""
    if outcome == "evicted":
        return eviction("it had to leave the host")
    return EndRequest(outcome, warning_s=WARNING_S if outcome == "cancelled" else 0.0)


def next_deadline_s(s: AttemptConditions, running: bool) -> float:
    """How soon a decision changes by the passing of time alone, where precision matters."""
    lease_s = s.lease_until - s.now if s.launch.leased and s.lease_until > s.now else math.inf
    return min(lease_s, _time_left_s(s)) if running else lease_s


def result_of(
    launch: Launch,
    exit_code: int | None,
    leaving: EndRequest | None,
    asked_to_save: bool,
    carries_on: bool = False,
) -> AttemptResult:
    """What to report. `exit_code` is negative for a signal, and None if the job never started.

    A program that `carries_on` has been seen to run on after its checkpoint signal.
    """
    code = None if exit_code is None or exit_code < 0 else exit_code
    number = -exit_code if exit_code is not None and exit_code < 0 else None
    if leaving and not (leaving.save and code is not None):
        return AttemptResult(leaving.outcome, leaving.detail, code, number)
    saved = code is not None and code == launch.checkpoint_exit_code
    exits_once_saved = launch.checkpoint_exit_code is None and not carries_on
    if saved or (asked_to_save and code is not None and exits_once_saved):
        return AttemptResult("checkpointed", "the program saved its own state", code)
    if leaving and not (asked_to_save and code == 0):
        return AttemptResult(leaving.outcome, leaving.detail, code)
    if number is not None:
        detail = f"killed by signal {number} ({signal.strsignal(number)})"
        return AttemptResult("failed", detail, None, number)
    return AttemptResult("completed" if code == 0 else "failed", "", code)


def _must_end_for_owner(s: AttemptConditions) -> EndRequest | None:
    verdict, waited_s = s.verdict, s.now - s.verdict_since
    if verdict is None:
        return None
    if verdict.cause == "shutdown" and not s.launch.interactive:
        return eviction("the host is shutting down")
    if not _owner_wants_host(s):
        return None
    if verdict.action == "freeze":
        if s.launch.gpus and waited_s >= GPU_PATIENCE_S:
            return eviction("the owner needs the GPU", URGENT_SAVING_S)
        return None
    if s.launch.interactive and s.movable and (s.paused or waited_s < MOVING_S):
        return None
    if verdict.cause == "memory":
        return eviction("the host is short of memory", URGENT_SAVING_S)
    saving_s = URGENT_SAVING_S if s.launch.gpus else SAVING_S
    return eviction(verdict.reason or "the owner claimed the host", saving_s)


def _cause(s: AttemptConditions) -> str:
    return s.verdict.cause if s.verdict else ""


def _yields(s: AttemptConditions) -> bool:
    return s.launch.guest and not s.own


def _owner_wants_host(s: AttemptConditions) -> bool:
    if not _yields(s) or s.verdict is None or s.verdict.action == "run":
        return False
    return s.verdict.cause not in ("sleep", "shutdown")


def _time_left_s(s: AttemptConditions) -> float:
    limit_s = s.launch.time_limit_s
    return math.inf if limit_s is None else limit_s - s.launch.ran_s - s.ran_s


def _time_to_leave_s(s: AttemptConditions) -> float:
    dumps = s.movable and not s.launch.interactive
    dump_s = _DUMP_S + s.memory_mib / _DUMP_MIB_PER_S if dumps else 0.0
    return dump_s + (SAVING_S if s.launch.checkpoint_signal else WARNING_S) + _MARGIN_S


def _closes_within(s: AttemptConditions, within_s: float) -> bool:
    """A job that is sure to end before a window opens is left to do so."""
    horizon_s = min(within_s, _time_left_s(s))
    return any(start <= s.wall + horizon_s and s.wall < end for start, end in s.closed)
