"""Bounds the figures and texts of runners' reports. A runner is its user's process, so may lie."""

from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.failures import classify
from maxrm.wire.messages.orders import Roster

S = TypeVar("S", bound=Struct)

_FIGURES = (
    "ran_s",
    "cpu_s",
    "memory_mib",
    "peak_memory_mib",
    "size_mib",
    "ended_at",
    "made_at",
    "cpu_percent",
)
_TEXTS = ("detail", "reason", "problem", "note")
_LISTS = ("blockers", "connections", "remarks")
_LARGEST = 1e11
_LONGEST_TEXT = 2_000
_LONGEST_LIST = 20


def sanitise(report: S) -> S:
    """The report, with 0 for each figure that is negative, huge or not a number, and texts cut.

    A failure that a runner of release 0.1.0 reports gets its kind here.
    """
    if isinstance(report, Roster):
        live, ended = (tuple(map(sanitise, some)) for some in (report.live, report.ended))
        return replace(report, live=live, ended=ended)
    fixed: dict[str, object] = {}
    for field in report.__struct_fields__:
        if (value := getattr(report, field)) is None:
            continue
        if field in _FIGURES and not 0 <= value < _LARGEST:
            fixed[field] = 0
        elif field in _TEXTS and len(value) > _LONGEST_TEXT:
            fixed[field] = value[:_LONGEST_TEXT]
        elif field in _LISTS and value:
            fixed[field] = _shortened(value)
        elif field in ("image", "mobility", "load"):
            fixed[field] = sanitise(value)
        elif field == "kind" and (text := "".join(getattr(report, name, "") for name in _TEXTS)):
            fixed[field] = classify(value, text)
    return replace(report, **fixed) if fixed else report


def _shortened(texts: tuple[str, ...]) -> tuple[str, ...]:
    if len(texts) > _LONGEST_LIST:
        texts = (*texts[: _LONGEST_LIST - 1], f"and {len(texts) - _LONGEST_LIST + 1} more")
    return tuple(text[:_LONGEST_TEXT] for text in texts)
