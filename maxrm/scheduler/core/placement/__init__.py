"""Chooses a host for a job. Nothing here changes any state.

Begin with `selection.py`: it filters the hosts by the functions of `constraints.py`, and scores
those that are left by the terms of `scoring.py`. `priorities.py` holds the functions that order
waiting jobs. All three kinds of function see the job as a `Demand`, which `demands.py` builds.
"""
