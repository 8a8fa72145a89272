"""Inspects hosts over SSH.

`doctor.py` runs on the caller's machine, and has each host run `host_checks.py`. In the same way
`admin_session.py` has a host run `host_processes.py`, for `maxrm admin ps` and `kill`.
"""
