"""The supervisor: the parent process of one attempt. It survives a restart of the runner.

Begin with `attempt`, which receives events, asks `attempt_policy` what to do, and has `job` do it.
`supervisor` is the process around them. `checkpoints` connects a movable job to `maxrm.migrate`,
and `slave_link` learns from the monitor slave when the owner wants the host.
"""
