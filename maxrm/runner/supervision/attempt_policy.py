"""Decides when an attempt runs, freezes or ends, and how it ended. There is no I/O and no clock."""

import math
import signal
from typing import Literal

from msgspec import Struct

from maxrm.model.failures import FailureKind
from maxrm.model.jobs import Outcome
from maxrm.model.units import format_duration
from maxrm.wire.messages.orders import Launch, Presence
from maxrm.wire.messages.owner import Verdict

WARNING_S = 3.0  # from TERM to KILL
SAVING_S = 30.0  # for a program to save its own state
URGENT_SAVING_S = 5.0  # the same, when the owner lacks memory or a GPU
GPU_PATIENCE_S = 2.0  # a GPU job is only frozen this long, in case the input was a slip
MOVING_S = 15.0  # for the scheduler to move an interactive job that must go
# An attempt that must end stops waiting for a file system that has been silent for this long.
HUNG_S = 5.0
HUNG_START_S = 15.0  # the same for a start, which may have to wait for a mount
_SILENT_SLAVE_RESTORE_S = 2.0
_DUMP_S, _DUMP_MIB_PER_S = 10.0, 25.0  # what a checkpoint may take on a slow disk
_MARGIN_S = 2.0
_NOTICE_AFTER_S = 2.0
_IDLE_S = 60.0  # after this, the pool gives the CPUs of a detached job to others
LEASE_EXPIRED = "its lease lapsed while it waited for its files"

FrozenFor = Literal["", "owner", "lease", "slave_silent"]
Step = Literal["start", "checkpoint", "finish"]  # what may wait for the job's files
RUN = Verdict("run")


class AttemptConditions(Struct, kw_only=True):
    """What the decisions depend on. Times are on the boot clock, except `wall` and `closed`."""

    launch: Launch
    movable: bool
    lease_until: float
    closed: tuple[tuple[float, float], ...] = ()
    paused: bool = False
    verdict: Verdict | None = RUN  # None while the slave is silent
    awaits_verdict: bool = False  # it is a guest, and its first verdict is not yet due
    verdict_since: float = 0.0
    own: bool = False  # it is the job of the host's named owner
    now: float = 0.0
    wall: float = 0.0
    ran_s: float = 0.0  # of this attempt
    memory_mib: float = 0.0
    detachable: bool = False  # it is interactive, but can do without a client
    unattended: bool = False  # it is detachable, and no client uses it now
    leaving: bool = False  # its eviction has begun
    idle_s: float = 0.0  # how long it has run unattended, with no output and next to no CPU use

    @property
    def is_watched(self) -> bool:
        """Whether somebody waits for its answers, so that it must not be frozen for an owner."""
        return bool(self.launch.interactive) and not (self.unattended or self.launch.hosts[1:])

    @property
    def may_be_saved(self) -> bool:
        """Whether it could go on from an image after waiting in the queue."""
        return self.movable and (self.detachable or not self.launch.interactive)


class EndRequest(Struct, frozen=True):
    """A reason why an attempt must end. With `save`, its work is kept if that can be done."""

    outcome: Outcome
    detail: str = ""
    warning_s: float = 0.0
    save: bool = False
    saving_s: float = SAVING_S
    idled: bool = False


TERMINATED = EndRequest("lost", "its supervisor was terminated")


class AttemptResult(Struct, frozen=True):
    """How an attempt ended, as it will be reported."""

    outcome: Outcome
    detail: str = ""
    exit_code: int | None = None
    signal: int | None = None
    kind: FailureKind = "unknown"


class CheckpointFailure(Struct, frozen=True):
    """Why no image could be made."""

    reason: str
    kind: FailureKind = "unknown"


def may_execute(conditions: AttemptConditions) -> bool:
    """False if another attempt of the job may be running. It then cannot even handle a TERM."""
    return not conditions.paused and has_lease(conditions)


def may_run(conditions: AttemptConditions) -> bool:
    return not conditions.paused and not frozen_for(conditions)


def has_lease(conditions: AttemptConditions) -> bool:
    return not (conditions.launch.leased and conditions.now >= conditions.lease_until)


def frozen_for(conditions: AttemptConditions) -> FrozenFor:
    """The host's own reason for the job not to run now."""
    # A job that was frozen before the host slept cannot run on waking before its lease is checked.
    if conditions.launch.leased and (
        conditions.now >= conditions.lease_until or _cause(conditions) == "sleep"
    ):
        return "lease"
    if not _yields(conditions) or (conditions.is_watched and not conditions.awaits_verdict):
        return ""
    if conditions.verdict is None:
        return "slave_silent"
    return "owner" if _owner_wants_host(conditions) else ""


def wanted_away(conditions: AttemptConditions) -> bool:
    """Whether an interactive job should drop to idle priority, and move if it can."""
    if not conditions.launch.interactive:
        return False
    return _owner_wants_host(conditions) or (
        conditions.movable and _closes_within(conditions, _time_to_leave_s(conditions) + MOVING_S)
    )


def gives_memory_back(conditions: AttemptConditions) -> bool:
    """Whether a guest that has been saved for a move is killed at once, and not when it has moved.

    If the move then fails, it waits in the queue. One that may not restart stays until it has been
    restored, as it would otherwise depend on a single copy of its image.
    """
    launch = conditions.launch
    may_queue = launch.restart and not launch.interactive
    return may_queue and conditions.paused and frozen_for(conditions) == "owner"


def presence(conditions: AttemptConditions) -> Presence:
    if not conditions.unattended:
        return "attached" if conditions.detachable else ""
    return "idle" if conditions.idle_s >= _IDLE_S else "detached"


def notice_in_s(conditions: AttemptConditions) -> float:
    """The time until the job is to be told of its time limit."""
    notice = conditions.launch.time_notice
    if notice is None:
        return math.inf
    # If the limit is shorter than the notice, the job still gets a moment to set up its handler.
    return max(
        _time_left_s(conditions) - notice.before_s,
        _NOTICE_AFTER_S - conditions.launch.ran_s - conditions.ran_s,
    )


def throttle(conditions: AttemptConditions) -> float | None:
    """The CPUs' worth of time to which a running job is held for the owner's work, if it is."""
    return conditions.verdict.cpus if conditions.verdict and _yields(conditions) else None


def must_end(conditions: AttemptConditions) -> EndRequest | None:
    """The reason why the attempt must end now, if there is one."""
    launch = conditions.launch
    if launch.memory_mib is not None and conditions.memory_mib > launch.memory_mib:
        used_mib = math.ceil(conditions.memory_mib)
        used = f"it used {used_mib} MiB, over its limit of {launch.memory_mib} MiB"
        return EndRequest("memory_limit", used)
    if _time_left_s(conditions) <= 0:
        limit = format_duration(launch.time_limit_s or 0)
        return EndRequest("time_limit", f"it reached its time limit of {limit}", WARNING_S)
    if _closes_within(conditions, _time_to_leave_s(conditions)):
        return eviction("the host is closed for maintenance or a reservation")
    if launch.idle_limit_s and conditions.idle_s >= launch.idle_limit_s:
        detail = f"it was detached and idle for {format_duration(launch.idle_limit_s)}"
        return EndRequest("abandoned", detail, WARNING_S, save=True, idled=True)
    return _must_end_for_owner(conditions)


def refuse_restore(conditions: AttemptConditions) -> EndRequest | None:
    """Refuse a restore that would use the owner's memory and disk. Another host is then tried."""
    reason = frozen_for(conditions)
    if reason == "owner":
        return eviction("the owner is using the host")
    if (
        reason == "slave_silent"
        and conditions.now - conditions.verdict_since >= _SILENT_SLAVE_RESTORE_S
    ):
        return eviction("the host's monitor is silent, so its owner cannot be sensed")
    return None


def give_up_waiting(
    conditions: AttemptConditions,
    step: Step,
    request: EndRequest | None,
    waited_s: float,
    hung: tuple[str, float],
) -> AttemptResult | None:
    """How to end an attempt whose supervisor is blocked, or None to go on waiting.

    `hung` is one of the job's paths, and the time for which its file system has not answered.
    """
    path, hung_s = hung
    detail = f"the file system of {path} does not answer"
    request = request or (None if step == "finish" else must_end(conditions))
    if request and not request.save and step != "finish" and waited_s >= 1.0:
        return AttemptResult(request.outcome, request.detail)
    if not has_lease(conditions) and (step == "start" or (step == "finish" and hung_s >= 1.0)):
        return AttemptResult("lost", LEASE_EXPIRED)
    if request and hung_s >= HUNG_S:
        return AttemptResult(request.outcome, f"{request.detail}; {detail}".removeprefix("; "))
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


def next_deadline_s(conditions: AttemptConditions, running: bool) -> float:
    """The time until the lease or the time limit expires, which must both be met precisely."""
    lease_s = (
        conditions.lease_until - conditions.now
        if conditions.launch.leased and conditions.lease_until > conditions.now
        else math.inf
    )
    return min(lease_s, _time_left_s(conditions)) if running else lease_s


def result_of(
    launch: Launch,
    exit_code: int | None,
    request: EndRequest | None,
    asked_to_save: bool,
    runs_on_after_signal: bool = False,
) -> AttemptResult:
    """Decide what to report for an attempt whose processes have ended.

    `exit_code` is negative for a signal, and None if the job never started. `runs_on_after_signal`
    says that the program has been seen to continue after its checkpoint signal.
    """
    code = None if exit_code is None or exit_code < 0 else exit_code
    number = -exit_code if exit_code is not None and exit_code < 0 else None
    if request and not (request.save and code is not None):
        return AttemptResult(request.outcome, request.detail, code, number)
    saved = code is not None and code == launch.checkpoint_exit_code
    exits_once_saved = launch.checkpoint_exit_code is None and not runs_on_after_signal
    if saved or (asked_to_save and code is not None and exits_once_saved):
        return AttemptResult("checkpointed", "the program saved its own state", code)
    if request and not (asked_to_save and code == 0):
        return AttemptResult(request.outcome, request.detail, code)
    if number is not None:
        detail = f"killed by signal {number} ({signal.strsignal(number)})"
        return AttemptResult("failed", detail, None, number)
    return AttemptResult("completed" if code == 0 else "failed", "", code)


def ended_by_host(conditions: AttemptConditions, is_terminated: bool) -> EndRequest | None:
    """A host that goes down signals every process, so an exit then is not the job's own result."""
    if _cause(conditions) == "shutdown" and not conditions.launch.interactive:
        return EndRequest("evicted", "the host shut down before it was saved")
    return TERMINATED if is_terminated else None


def for_illegal_instruction(result: AttemptResult, lacking_features: str) -> AttemptResult | None:
    """Blame a failure on this CPU if it is older than the job's last, and the signal is SIGILL."""
    by_shell = result.exit_code == 128 + signal.SIGILL  # a script reports its command's end so
    if result.outcome == "failed" and (result.signal == signal.SIGILL or by_shell):
        detail = f"it went beyond its CPU baseline, and this host's CPU {lacking_features}"
        return AttemptResult("evicted", detail, kind="host_unfit") if lacking_features else None
    return None


def _must_end_for_owner(conditions: AttemptConditions) -> EndRequest | None:
    verdict, waited_s = conditions.verdict, conditions.now - conditions.verdict_since
    if verdict is None:
        return None
    if verdict.cause == "shutdown" and (conditions.detachable or not conditions.launch.interactive):
        return eviction("the host is shutting down")
    if not _owner_wants_host(conditions):
        return None
    if verdict.action == "freeze":
        if conditions.launch.gpus and waited_s >= GPU_PATIENCE_S:
            return eviction("the owner needs the GPU", URGENT_SAVING_S)
        return None
    if conditions.is_watched and conditions.movable and (conditions.paused or waited_s < MOVING_S):
        return None
    if verdict.cause == "memory":
        return eviction("the host is short of memory", URGENT_SAVING_S)
    saving_s = URGENT_SAVING_S if conditions.launch.gpus else SAVING_S
    return eviction(verdict.reason or "the owner claimed the host", saving_s)


def _cause(conditions: AttemptConditions) -> str:
    return conditions.verdict.cause if conditions.verdict else ""


def _yields(conditions: AttemptConditions) -> bool:
    return conditions.launch.guest and not conditions.own


def _owner_wants_host(conditions: AttemptConditions) -> bool:
    if not _yields(conditions) or conditions.verdict is None or conditions.verdict.action == "run":
        return False
    return conditions.verdict.cause not in ("sleep", "shutdown")


def _time_left_s(conditions: AttemptConditions) -> float:
    limit_s = conditions.launch.time_limit_s
    return math.inf if limit_s is None else limit_s - conditions.launch.ran_s - conditions.ran_s


def _time_to_leave_s(conditions: AttemptConditions) -> float:
    dump_s = _DUMP_S + conditions.memory_mib / _DUMP_MIB_PER_S if conditions.may_be_saved else 0.0
    return dump_s + (SAVING_S if conditions.launch.checkpoint_signal else WARNING_S) + _MARGIN_S


def _closes_within(conditions: AttemptConditions, within_s: float) -> bool:
    """A job that is sure to end before a window opens is left to do so."""
    horizon_s = min(within_s, _time_left_s(conditions))
    return any(
        start <= conditions.wall + horizon_s and conditions.wall < end
        for start, end in conditions.closed
    )
