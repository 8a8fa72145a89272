"""Measures the host: its fixed facts, its load, and its terminals and displays.

Begin with `host`, which owns the measurements. Any of them can hang, so each runs in a thread of
its own, as a `probes.PeriodicProbe`.
"""
