"""Starts and supervises one user's jobs on one host.

The launcher logs in as the user and runs `python -m maxrm.runner`. That login is attached to the
user's one runner, which forks a supervisor for each attempt. Read the folders in this order:

- `daemon/` is the runner. It holds the link to the launcher and keeps the list of attempts.
- `supervision/` is the supervisor. It starts, freezes, saves and ends one attempt.
- `job_setup/` prepares what a job starts with: its program, environment, limits and CPUs.
- `streams/` is the host's end of terminals, logs, staged files and image copies.

The modules beside them are shared: the paths in the state folder (`layout`), the record of each
attempt (`records`), and the messages between a runner and its supervisors.
"""
