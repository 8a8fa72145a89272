"""Each host's behaviour as fitted functions: its load, and when its owner comes and goes."""

from maxrm.monitor_master.curves.class_curves import ClassCurves, next_quiet_start

__all__ = ["ClassCurves", "next_quiet_start"]
