"""Keeps the members of a job with several hosts in step: they start, freeze and end together.

Each host runs an attempt of the same job and number. The first has the job's command, and starts
last. The others only wait for its steps. Their reports of the end are not acknowledged until all
have come, so a new leader hears them again.
"""

from typing import Final

from msgspec.structs import replace

from maxrm.scheduler.core.execution.links import send
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.wire.messages.orders import AttemptEnded, SetPaused, StopAttempt

# The order that kills a member for another's sake. Its host reports that as the outcome.
_RELEASED: Final = "migrated"


def waiting_command(checkpoint_signal: int | None) -> tuple[str, ...]:
    """What the other members run. They must stay while the job saves its state."""
    trap = f"trap '' {checkpoint_signal}; " if checkpoint_signal else ""
    return "/bin/sh", "-c", f"{trap}exec /bin/sleep 2147483647"


def frozen_because(run: Run) -> str:
    return next(filter(None, (each.frozen_because() for each in run.on_each_host)), "")


def must_pause(run: Run) -> bool:
    """Whether its ranks would only spin, as another member is frozen or out of reach."""
    if run.evicting or run.job.cancelling or run.job.phase == "starting":
        return False
    others = (each for each in run.members if each is not run and not each.ended)
    return any(each.frozen or each.link.problem for each in others)


def pause_or_resume(core: LeaderState, run: Run) -> None:
    for member in run.members:
        if (paused := must_pause(member)) != member.paused:
            member.paused = paused
            send(core, member.link, SetPaused(*member.key, paused))


def is_released(run: Run) -> bool:
    """Whether it is to be killed now. After an eviction, the job may still be saving its state."""
    endings = [each.ended for each in run.members if each.ended]
    return bool(run.first.ended) or any(ended.outcome != "evicted" for ended in endings)


def release(core: LeaderState, run: Run) -> None:
    if run.sent:
        send(core, run.link, StopAttempt(*run.key, _RELEASED))
    else:
        run.ended = AttemptEnded(*run.key, _RELEASED)


def joint_end(run: Run) -> tuple[Run, AttemptEnded] | None:
    """Once all have ended: the member that caused that, and the report for the whole attempt.

    If another member ended by itself, the command's exit status is not to be trusted.
    """
    ends = {each: each.ended for each in run.members if each.ended}
    if len(ends) < len(run.members):
        return None
    first, *others = run.members
    cause, joint = first, ends[first]
    at_fault = [each for each in others if ends[each].outcome not in (_RELEASED, "cancelled")]
    if at_fault and joint.outcome in ("completed", "failed", _RELEASED):
        cause = at_fault[0]
        joint = replace(ends[cause], ran_s=joint.ran_s, ended_at=joint.ended_at)
    if joint.outcome == _RELEASED or (
        cause is not first and joint.outcome in ("completed", "failed")
    ):
        joint = replace(joint, outcome="lost", detail="the job's processes there were killed")
    cpu_s = sum(ended.cpu_s for ended in ends.values())
    peak_mib = max(ended.peak_memory_mib for ended in ends.values())
    return cause, replace(joint, cpu_s=cpu_s, peak_memory_mib=peak_mib)
