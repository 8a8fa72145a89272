"""Works out what the process of a job, or of one task of an array, is given.

Begin with `expansion.py`, which fills in its command, paths and variables. `dialects.py` adds what
Slurm, PBS and HTCondor scripts expect, and `inheritance.py` and `ulimits.py` say what comes from
the submitter.
"""
