"""Feeds a trace through the live curves, forecasting after each row from the past alone."""

import math
from collections.abc import Iterator

import numpy as np

from maxrm.formats.trace import Trace
from maxrm.monitor_master.curves import ClassCurves
from maxrm.monitor_master.curves.calendar import Calendar, Floats


def _rows(trace: Trace, curves: ClassCurves) -> Iterator[tuple[float, list[float | None]]]:
    """Each row's time and values, with the curves' calendar set to the row's offset."""
    for time, zone, values in zip(trace.times, trace.zones, trace.values, strict=True):
        if zone != curves.calendar.zone:
            curves.calendar = Calendar(zone)
        yield time, [None if math.isnan(value) else value for value in values]


def replay_load(trace: Trace, horizon_s: float, memory: bool = False) -> Iterator[Floats]:
    """For each row, a table (host, 2): the expected mean over the horizon, and its 90% bound."""
    curves = ClassCurves()
    load = curves.memory if memory else curves.cpu
    for time, values in _rows(trace, curves):
        for host, value in zip(trace.hosts, values, strict=True):
            if value is not None:
                curves.observe(
                    host, time, None if memory else value, value if memory else None, None
                )
        yield np.hstack(curves.predict_load(load, trace.hosts, time, (horizon_s,)))


def replay_presence(trace: Trace, horizon_s: float) -> Iterator[Floats]:
    """For each row, a table (host, 1): the chance that the owner is seen within the horizon."""
    curves = ClassCurves()
    for time, values in _rows(trace, curves):
        for host, value in zip(trace.hosts, values, strict=True):
            if value is not None:
                curves.observe(host, time, None, None, value > 0)
        yield np.array([[curves.predict_presence(host, time, horizon_s)] for host in trace.hosts])
