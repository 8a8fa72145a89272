"""Runs the pool's own code over recorded data.

`forecasts.py` runs the monitor master's curves over a trace, and `simulation.py` runs the scheduler
over a workload log.
"""
