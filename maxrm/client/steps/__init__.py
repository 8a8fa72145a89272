"""Steps: commands that a job runs as ranks on its hosts.

`allocation.py` says what the job has and waits for room in it, and `ranks.py` runs the ranks.
"""
