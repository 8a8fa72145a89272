"""The Set up view, in `view.py`: use this machine alone, join a pool, or build one."""
