"""Describes a pool.

`config.py` is what its file says, and `deployment.py` is what its services know of each other. The
other modules hold what its commands report.
"""
