"""Limits on what users, queues and arrays may have running."""

from maxrm.scheduler.core.accounting.budgets import over_budget
from maxrm.scheduler.core.state.jobs import Submission
from maxrm.scheduler.core.state.leader import LeaderState


def limit_reached(core: LeaderState, submission: Submission, *, shared: bool = True) -> str:
    """Why the submission's next job may not start, whatever hosts are free, or "" if it may.

    With `shared=False`, the limit on the whole of its queue is ignored.
    """
    spec, user, use = submission.spec, submission.user, core.use
    if spec.max_running and submission.placed() >= spec.max_running:
        return f"the array may run {spec.max_running} at once"
    if core.config.limits:
        hard = core.config.limits_of(user).hard_cpus
        if hard is not None and use.cpus[user] + spec.cpus > hard:
            return f"{user} is at the limit of {hard} CPUs"
    if spec.queue:
        queue = core.queue(spec.queue)
        for who, most in ((None, queue.max_cpus if shared else None), (user, queue.max_user_cpus)):
            if most is not None and use.queue_cpus[spec.queue, who] + spec.cpus > most:
                whose = f"{who} in queue" if who else "queue"
                return f"{whose} {queue.name} is at the limit of {most} CPUs"
    return over_budget(core, submission)


def over_soft_limit(core: LeaderState, submission: Submission) -> bool:
    if not core.config.limits:
        return False
    soft = core.config.limits_of(submission.user).soft_cpus
    return soft is not None and core.use.cpus[submission.user] + submission.spec.cpus > soft
