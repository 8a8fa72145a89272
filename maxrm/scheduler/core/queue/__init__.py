"""A job's way from its submission to a host.

`submissions.py` records a job that `admission.py` accepts. `deferred_jobs.py` holds it back until
its start time and its dependencies allow. `dispatch.py` then takes the waiting jobs in the order
of `ranking.py`, and starts those that fit. `explanations.py` says why a job still waits.
"""
