"""The Admin view. `view.py` puts its tabs together: statistics, usage, health and the audit log."""
