"""Runs the scheduler's own core over recorded workloads and recorded presence of owners.

Begin with `run.py`. `hosts.py` stands in for the runners, and `owners.py` for the monitors.
"""
