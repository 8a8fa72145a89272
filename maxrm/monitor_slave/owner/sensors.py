"""The signs that an owner wants the host. There is no I/O and no clock here.

To add a sensor, write a function here and put it in OWNER_SENSORS, where the first match wins. The
cause of its finding decides whether guests are frozen or must leave; see `../guests.py`.

If it needs a new measurement, add a field to `SlowReadings` and fill it in `take_slow_readings`,
both in `../metrics/slow_readings.py`, as for `on_battery`. A sign that must act at once goes in
OwnerEvidence instead, and `detector.py` fills it.
"""

from collections.abc import Callable
from typing import NamedTuple

from maxrm.monitor_slave.metrics.slow_readings import SlowReadings
from maxrm.monitor_slave.owner.presence import ABSENT, OwnerFinding


class OwnerEvidence(NamedTuple):
    """What `detector` has gathered. An empty text means that there is no such evidence."""

    opt_out_path: str = ""
    claim: str = ""  # why the owner is not lending the host at this time
    memory_shortage: str = ""
    recent_input: str = ""  # such as "input on the desktop"
    busy_device: str = ""  # "CPU" or "GPU", if work that is not a guest's keeps it busy
    slow_readings: SlowReadings = SlowReadings()
    failed_probe: str = ""  # what could not be measured
    unwatched_desktops: OwnerFinding = ABSENT  # for the desktops whose input is not sensed


def opt_out_file(evidence: OwnerEvidence) -> OwnerFinding | None:
    path = evidence.opt_out_path
    return OwnerFinding("claimed", "claim", f"its owner opted out with {path}") if path else None


def claim(evidence: OwnerEvidence) -> OwnerFinding | None:
    return OwnerFinding("claimed", "claim", evidence.claim) if evidence.claim else None


def memory_shortage(evidence: OwnerEvidence) -> OwnerFinding | None:
    reason = evidence.memory_shortage
    return OwnerFinding("present", "memory", reason) if reason else None


def recent_input(evidence: OwnerEvidence) -> OwnerFinding | None:
    reason = evidence.recent_input
    return OwnerFinding("present", "owner", reason) if reason else None


def battery(evidence: OwnerEvidence) -> OwnerFinding | None:
    if evidence.slow_readings.on_battery:
        return OwnerFinding("present", "owner", "it is running on battery")
    return None


def other_work(evidence: OwnerEvidence) -> OwnerFinding | None:
    if device := evidence.busy_device:
        return OwnerFinding("present", "owner", f"work that is not a guest's uses the {device}")
    return None


def failed_probe(evidence: OwnerEvidence) -> OwnerFinding | None:
    reason = evidence.failed_probe
    return OwnerFinding("unknown", "unknown", reason) if reason else None


# The first sensor that finds something decides, so those that make guests leave come first.
OWNER_SENSORS: tuple[Callable[[OwnerEvidence], OwnerFinding | None], ...] = (
    opt_out_file,
    claim,
    memory_shortage,
    recent_input,
    battery,
    other_work,
    failed_probe,
)


def judge(evidence: OwnerEvidence) -> OwnerFinding:
    findings = (sensor(evidence) for sensor in OWNER_SENSORS)
    return next(filter(None, findings), evidence.unwatched_desktops)
