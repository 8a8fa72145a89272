"""The scheduler's decisions. Events go in and instructions come out; no I/O, clock or randomness.

Begin with `state_machine.py`, the one entry point, and `wiring.py`, which lists every handler and
record. Each entry below imports only from those that follow it.

    state_machine.py  `Scheduler.handle(event, now)`
    wiring.py         what the scheduler is made of, and the order of its handlers
    leadership.py     becoming the leader, and applying a new pool file
    admin/            draining and rebooting hosts, the audit log, restoring a backup
    cron/             recurring jobs
    queue/            submitting, changing, ranking and dispatching waiting jobs
    reservations/     hosts that are reserved for users or for maintenance
    reconciliation/   what follows from runners' reports, broken links and expired leases
    migration/        checkpoints and moves
    execution/        starting and preempting attempts; links, leases and images
    placement/        choosing a host: constraints, scoring and priorities
    accounting/       fair share, limits, budgets, estimates and statistics
    permissions.py    who may change a job
    state/            the durable state, its records, and the leader's working memory
    events.py         what goes in and comes out
    policy.py         what a policy is, and what it sees of a job
    hosts.py          the host table

To add a constraint, see `placement/constraints.py`.
"""
