"""The commands that change a pool on all its hosts.

Begin with `up.py`, `down.py` or `join.py` (which also has `leave`). The other modules are their
steps. Joining and leaving need nothing from Unix, so that they work from any laptop.
"""
