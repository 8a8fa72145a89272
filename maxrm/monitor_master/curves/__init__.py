"""Statistical models, called curves, of each host's load and of when its owner comes and goes.

Begin with `ClassCurves` in `class_curves.py`, which is all that other packages use. `fitting.py`
routes samples to the models. `load.py` and `load_terms.py` predict CPU and memory use, and
`presence.py` predicts owners. `storage.py` saves and restores them all.
"""

from maxrm.monitor_master.curves.class_curves import ClassCurves, next_quiet_start

__all__ = ["ClassCurves", "next_quiet_start"]
