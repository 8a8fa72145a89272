"""Runs jobs on a cluster that has its own batch system, and no maxrm.

To the scheduler a cluster looks like a runner. Begin with `adapter.py`, which turns orders into
commands of the batch system, and its listings into reports. `transport.py` runs the adapter in a
thread, and `session.py` sends its requests over SSH. `on_login.py` and `on_node.py` run on the
cluster. To add a batch system, implement `batch_system.py` as `slurm.py` does, and list it in
`access.py`.
"""
