"""The widgets and helpers that views are built from. Nothing here knows about a pool.

`controls.py` has the small widgets, `table.py` the table, and `workers.py` the threads for calls
that wait. A "tone" is the name of a colour in `theme.py`.
"""
