"""Checkpoints without root: saving a job as an image, and restoring it from one.

A supervisor inside `maxrm.sandbox` calls `dump.dump` or `restore.restore`. CRIU does most of the
work, and `resources/` does what CRIU cannot do without root. `blockers` says what neither can
save. `images/` stores and copies the results. Everything here blocks.
"""
