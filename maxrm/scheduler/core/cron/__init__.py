"""Recurring jobs.

`entries.py` handles the requests and submits the runs. `table.py` holds the durable entries.
"""
