"""Runs a job so that it can be frozen and moved without noticing.

`namespaces` gives a movable job its own process ids, mounts and clocks, and `private_folder` and
`ssh_config` arrange its mounts. `freezer` stops and continues any job, with the help of
`interrupted_calls` and `timers`. Everything here runs in the job's supervisor.
"""
