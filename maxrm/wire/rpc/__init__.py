"""Requests to the scheduler, and the client that sends them.

`requests.py` has the envelope and the requests about jobs and hosts, and `client.py` sends them.
Each other module has the requests of one feature. `maxrm.scheduler.api` answers them.
"""
