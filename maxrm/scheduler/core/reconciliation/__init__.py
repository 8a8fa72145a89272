"""Brings the state in line with what runners report, and the runners in line with the state.

Begin with `reports.py`. `endings.py` decides what becomes of a job when its attempt ends, and
`outages.py` handles broken links and expired leases.
"""
