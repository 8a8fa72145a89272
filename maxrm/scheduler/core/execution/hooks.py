"""Has a job's --on-end line run and its mail sent, once, by its user's runner on the master's host.

The journal names the host before that is asked, and the runner remembers each hook that it has
begun. So a new master can repeat the order, and need never ask a second host.
"""

import shlex
from dataclasses import dataclass, field
from itertools import islice

from maxrm.model.units import format_duration
from maxrm.scheduler.core.events import Ticked
from maxrm.scheduler.core.execution.links import connect, link_to, send
from maxrm.scheduler.core.state.durable import PendingHook, State
from maxrm.scheduler.core.state.leader import LeaderState, Link
from maxrm.scheduler.core.state.records import Record
from maxrm.wire.messages.orders import HookEnded, RunHook

_REPEAT_S = 1.0
_MOST_AT_ONCE = 8  # of one user
_MOST_PROBLEMS = 10_000
_PATIENCE_S = 3600.0  # for a host that cannot be reached


class HookPlaced(Record, frozen=True):
    number: int
    host: str

    def apply(self, state: State) -> None:
        state.ledger.hooks[self.number].host = self.host


class HookClosed(Record, frozen=True):
    number: int
    problem: str = ""

    def apply(self, state: State) -> None:
        del state.ledger.hooks[self.number]
        if self.problem:
            problems = state.ledger.hook_problems
            problems[self.number] = self.problem
            for number in list(islice(problems, max(len(problems) - _MOST_PROBLEMS, 0))):
                del problems[number]


@dataclass(slots=True)
class _Outages:
    since: dict[int, float] = field(default_factory=dict)  # by submission


def run_due_hooks(core: LeaderState, _: Ticked) -> None:
    if not core.state.ledger.hooks or not core.due("hooks", _REPEAT_S):
        return
    by_link: dict[Link, list[PendingHook]] = {}
    for hook in core.state.ledger.hooks.values():
        link = link_to(core, hook.submission.user, hook.host or _own_host(core))
        by_link.setdefault(link, []).append(hook)
    for link, hooks in by_link.items():
        if link.clock is None:
            _await_link(core, link, hooks)
            continue
        for hook in hooks[:_MOST_AT_ONCE]:
            if not hook.host:
                core.record(HookPlaced(hook.submission.number, link.host))
            send(core, link, _order(hook))


def note_end(core: LeaderState, link: Link, report: HookEnded) -> None:
    hook = core.state.ledger.hooks.get(int(report.job)) if report.job.isdecimal() else None
    if hook and (hook.submission.user, hook.host) == (link.user, link.host):
        _close(core, hook, report.problem and f"{report.problem} (on {link.host})")


def _own_host(core: LeaderState) -> str:
    return core.state.ledger.master or core.config.schedulers[0]


def _await_link(core: LeaderState, link: Link, hooks: list[PendingHook]) -> None:
    if core.now.steady >= link.retry_at:
        connect(core, link)
    for hook in hooks:
        since = core.memory(_Outages).since.setdefault(hook.submission.number, core.now.steady)
        if core.now.steady - since > _PATIENCE_S:
            fate = "may not have run" if hook.host else "did not run"
            _close(core, hook, f"it {fate}, as {link.host} is out of reach: {link.problem}")


def _close(core: LeaderState, hook: PendingHook, problem: str) -> None:
    core.memory(_Outages).since.pop(hook.submission.number, None)
    core.record(HookClosed(hook.submission.number, problem))


def _order(hook: PendingHook) -> RunHook:
    submission, spec = hook.submission, hook.submission.spec
    state = next(s for s in ("failed", "cancelled", "completed") if s in submission.counts)
    variables = "".join(f"\0{key}={value}" for key, value in spec.env.items())
    return RunHook(
        job=str(submission.number),
        key=f"{submission.number}-{submission.submitted_at:.0f}",
        line=spec.on_end,
        mail=() if spec.mail_only_failure and state == "completed" else spec.mail,
        subject=f"maxrm job {submission.number} ({(spec.name or '')[:100]}) {state}",
        text=_summary(hook, state),
        state=state,
        folder=spec.folder or "/",
        environment=hook.environment + variables.encode("utf-8", "surrogateescape"),
        umask=0o022 if spec.umask is None else spec.umask,
    )


def _summary(hook: PendingHook, state: str) -> str:
    submission, job = hook.submission, hook.last_job
    tasks = ", ".join(f"{count} {phase}" for phase, count in sorted(submission.counts.items()))
    took_s = (submission.ended_at or 0) - (submission.started_at or 0)
    facts = {
        "State": state,
        "Tasks": tasks if submission.is_array else "",
        "Reason": "" if submission.is_array else job.reason,
        "Command": shlex.join(submission.spec.command)[:2000],
        "Folder": submission.spec.folder,
        "Time": format_duration(max(took_s, 0)) if submission.started_at else "",
    }
    lines = "".join(f"{name}: {value}\n" for name, value in facts.items() if value)
    return f"{lines}\n'maxrm show {submission.number}' tells more.\n"
