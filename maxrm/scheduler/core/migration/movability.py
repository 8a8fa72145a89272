"""Tells users whether a placed job can move, why not, and what they can do about it.

A job can move if its work can be saved and taken along, in an image or by the program itself.
"""

from collections.abc import Iterable
from typing import NamedTuple

from maxrm.scheduler.core.state.leader import LeaderState, Run

_MOST_TEXTS = 5  # reasons or caveats that are shown for an array
_HIDDEN_BLOCKER = "it uses something that cannot be saved; its user can see what"


class Movability(NamedTuple):
    can_move: bool | None = None  # None until its host has examined it
    reasons: tuple[str, ...] = ()  # why it cannot, each with a remedy
    caveats: tuple[str, ...] = ()  # what limits the move of a job that can, or what a move costs


def movability(core: LeaderState, run: Run, *, private: bool) -> Movability:
    """Describe a job. The host's own words name files and addresses, so they need `private`."""
    spec, host = run.submission.spec, run.link.host
    if run.attempt.placement is None and host not in core.hosts.by_name:
        flag = "--cluster" if spec.cluster else "--overflow"
        reason = f"it is on cluster {host}, which keeps its jobs in place; submit it without {flag}"
        return Movability(False, (reason,))
    if run.saves_itself:
        if spec.host:
            return Movability(False, (f"it is pinned to {host}; submit it without --host",))
        caveat = "it gets its --checkpoint-signal, and starts again from what it has saved"
        return Movability(True, (), (caveat, *_caveats(core, run, private)))
    if not run.attempt.movable:
        return Movability(False, why_not_started_movable(core, run))
    if run.mobility is None:
        return Movability()
    if run.mobility.blockers:
        return Movability(False, run.mobility.blockers if private else (_HIDDEN_BLOCKER,))
    return Movability(True, (), _caveats(core, run, private))


def movability_of_array(core: LeaderState, runs: Iterable[Run], *, private: bool) -> Movability:
    """An array can move if all of its placed tasks can, and cannot if one of them cannot."""
    unlike = {(run.attempt.movable or run.link.host, run.mobility): run for run in runs}
    found = [movability(core, run, private=private) for run in unlike.values()]
    if reasons := _distinct(each.reasons for each in found):
        return Movability(False, reasons)
    if found and all(each.can_move for each in found):
        return Movability(True, (), _distinct(each.caveats for each in found))
    return Movability()


def _distinct(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for texts in groups for text in texts))[:_MOST_TEXTS]


def why_not_started_movable(core: LeaderState, run: Run) -> tuple[str, ...]:
    """The reasons for which the scheduler started an attempt so that it cannot have an image."""
    spec, host = run.submission.spec, core.hosts.by_name.get(run.link.host)
    if run.members:
        remedy = "if it can save its own state, submit it with --checkpoint-signal"
        return (f"it runs on several hosts, which cannot be saved together; {remedy}",)
    if run.gpus:
        remedy = "if it can save its own state, submit it with --checkpoint-signal"
        return (f"it uses a GPU, which cannot be saved; {remedy}",)
    if spec.interactive and spec.interactive.x11:
        return ("it forwards X11, which cannot be saved; run it with --movable and without X11",)
    reasons = []
    if spec.movable is False:
        reasons.append("it was submitted with --not-movable; submit it with --movable instead")
    elif spec.movable is None and spec.interactive:
        reasons.append("an interactive job is not movable by default; run it with --movable")
    elif spec.movable is None and len(core.hosts) == 1 and not spec.checkpoint_every_s:
        reasons.append("the pool has only one host; add another, or submit it with --movable")
    if host and core.hosts.probed[host.row] and (problem := host.facts.checkpoint_problem):
        reasons.append(f"{host.name} cannot checkpoint ({problem}); see 'maxrm doctor'")
    # With no reason left, the pool has gained a host, or the host its checkpoints, since the start.
    return tuple(reasons) or ("it was not started as movable; submit it again with --movable",)


def _caveats(core: LeaderState, run: Run, private: bool) -> tuple[str, ...]:
    caveats = []
    if len(core.hosts) == 1:
        caveats.append("the pool has no other host, so it can only be saved and go on here")
    elif run.submission.spec.host:
        caveats.append("it is pinned with --host, so only 'maxrm migrate --to' moves it")
    if run.mobility and (peers := run.mobility.connections):
        which = "connection" if len(peers) == 1 else "connections"
        where = ", ".join(peers) if private else "the outside"
        caveats.append(f"a move cuts its {which} to {where}, so it is not moved for speed")
    return tuple(caveats)
