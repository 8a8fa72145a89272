"""Checkpoints without root: saves a job as an image, and restores it from one.

Begin with `dump` and `restore`, which a supervisor calls from inside `maxrm.sandbox`. CRIU does
most of the work, and `resources/` does what CRIU cannot do without root. `images/` stores and
copies the results. Everything here blocks.

To add a reason why a job cannot move, see the list BLOCKERS in `blockers.py`.
"""
