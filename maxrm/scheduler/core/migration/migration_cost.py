"""Estimates whether a job whose host's owner is back should wait there or move."""

from itertools import pairwise

from maxrm.model.forecast import HORIZONS_S
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.state.leader import LeaderState, Run

_UNKNOWN_STAY_S = 1800.0
_DISK_MIB_S = 200.0
_USUAL_MBIT_S = 100.0


def expected_stay_s(host: Host) -> float:
    """How much longer the owner is expected to stay, up to a day."""
    if host.outlook is None:
        return _UNKNOWN_STAY_S
    points = [(0, 0.0), *zip(HORIZONS_S, host.outlook.p_leave, strict=True)]
    return sum(
        (end_s - start_s) * (1 - (p_start + p_end) / 2)
        for (start_s, p_start), (end_s, p_end) in pairwise(points)
        if end_s <= 86_400
    )


def move_cost_s(run: Run, host: Host) -> float:
    """The pause that a move would cause: the image is written, sent and read."""
    mib_s = (host.sample.network_free_mbit_s or _USUAL_MBIT_S) / 8
    return 1 + run.peak_memory_mib * (2 / _DISK_MIB_S + 1 / mib_s)


def worth_leaving(core: LeaderState, run: Run, host: Host) -> bool:
    """Whether a job that keeps its work should move rather than wait for the owner to leave."""
    return expected_stay_s(host) > 2 * move_cost_s(run, host)


def worth_restarting(core: LeaderState, run: Run, host: Host) -> bool:
    """Whether a job that could not be dumped loses less by starting again than by waiting."""
    kept_s = run.job.images[-1].image.ran_s if run.job.images else 0.0
    return run.job.saved_s + run.ran_s - kept_s < expected_stay_s(host) / 2
