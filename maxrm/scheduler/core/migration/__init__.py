"""Checkpoints running jobs and moves them between hosts.

`migration_policy.py` decides which jobs move, and `moves.py` carries a move out, stage by stage as
`state/transitions.py` says. The images themselves are tracked in `execution/images.py`.
"""
