"""Decides whether the owner wants the host.

Begin with the list OWNER_SENSORS in `sensors.py`, where a new sensor goes. `detector` gathers the
evidence for them from `desktop_input`, `logind`, `opt_out`, `lending_terms` and `../metrics/`.
"""
