"""The functions that answer queries and prepare changes for the core, in a module per subject.

Each takes a RequestContext and the request. `maxrm/scheduler/api/routes.py` lists them all.
"""
