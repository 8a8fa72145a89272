"""Limits on what users, queues and arrays may have running."""

from maxrm.scheduler.core.accounting.budgets import over_budget
from maxrm.scheduler.core.state.jobs import Submission
from maxrm.scheduler.core.state.leader import LeaderState


def limit_reached(core: LeaderState, submission: Submission, *, shared: bool = True) -> str:
    """Why the submission's next job may not start, whatever hosts are free, or "" if it may.

    With `shared=False`, what it shares with other users is ignored: the limit on the whole of its
    queue, and counted resources.
    """
    spec, user, use = submission.spec, submission.user, core.use
    if spec.max_running and submission.placed() >= spec.max_running:
        return f"the array may run {spec.max_running} at once"
    if core.config.limits:
        hard = core.config.limits_of(user).hard_cpus
        if hard is not None and use.cpus[user] + spec.total_cpus > hard:
            return f"{user} is at the limit of {hard} CPUs"
    if spec.queue:
        queue = core.queue(spec.queue)
        for who, most in ((None, queue.max_cpus if shared else None), (user, queue.max_user_cpus)):
            if most is not None and use.queue_cpus[spec.queue, who] + spec.total_cpus > most:
                whose = f"{who} in queue" if who else "queue"
                return f"{whose} {queue.name} is at the limit of {most} CPUs"
    if spec.uses and shared and (lacking := _lacking_resource(core, spec.uses)):
        return lacking
    return over_budget(core, submission)


def _lacking_resource(core: LeaderState, uses: dict[str, int]) -> str:
    for name, wanted in uses.items():
        count, used = core.config.resources.get(name, 0), core.use.resources[name]
        if used + wanted > count:
            return f"it needs {wanted} of {name}, and {used} of the pool's {count} are in use"
    return ""


def over_soft_limit(core: LeaderState, submission: Submission) -> bool:
    if not core.config.limits:
        return False
    soft = core.config.limits_of(submission.user).soft_cpus
    return soft is not None and core.use.cpus[submission.user] + submission.spec.total_cpus > soft
