"""The calls that act on a whole pool.

`lifecycle.py` starts, stops, examines, joins and leaves one. `backup.py` and `retention.py` look
after its queue and history.
"""
