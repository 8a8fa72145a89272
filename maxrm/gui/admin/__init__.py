"""The Admin view: statistics, usage and health."""
