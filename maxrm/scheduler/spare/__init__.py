"""Hot spares: schedulers that follow the master's journal in etcd, and take over if it fails.

Begin with `service.py`, which runs a scheduler first as a spare (`standby.py`), and as the master
once `follower.py` has won an election. `health_check.py`, `history_sync.py` and
`etcd_maintenance.py` each run in a thread beside it.
"""
