"""Lists and signals this host's processes, with no more rights than the caller has."""

import time
from contextlib import suppress

import psutil

from maxrm.model.admin import HostProcess
from maxrm.model.errors import MaxrmError, NotAllowed
from maxrm.pool import agent_protocol
from maxrm.system.accounts import account_name, user_name
from maxrm.wire.messages import owner

_SAMPLE_S = 0.3
_FIELDS = ["ppid", "uids", "status", "cpu_percent", "memory_info", "create_time", "cmdline", "name"]


def list_processes(request: agent_protocol.ListProcesses) -> list[HostProcess]:
    everything = list(psutil.process_iter(["cpu_percent"]))
    time.sleep(_SAMPLE_S)
    found = {}
    for process in everything:
        with suppress(psutil.Error):
            if (facts := process.as_dict(_FIELDS))["uids"]:
                found[process.pid] = facts
    supervisors = _supervisors(request)

    def job_of(pid: int, user: str) -> str | None:
        for _ in found:
            if pid not in found or pid in supervisors:
                break
            pid = found[pid]["ppid"]
        job = supervisors.get(pid)
        return job if job and request.jobs[job] == user else None

    return [
        HostProcess(
            pid=pid,
            parent=facts["ppid"] or 0,
            user=(user := user_name(facts["uids"].real)),
            job=job_of(pid, user),
            state=facts["status"] or "",
            cpu_percent=facts["cpu_percent"] or 0.0,
            memory_mib=round(facts["memory_info"].rss / 2**20, 1) if facts["memory_info"] else 0.0,
            started_at=facts["create_time"] or 0.0,
            command=_without_padding(facts["cmdline"] or []) or (f"[{facts['name']}]",),
        )
        for pid, facts in sorted(found.items())
    ]


def _supervisors(request: agent_protocol.ListProcesses) -> dict[int, str]:
    """Jobs by their supervisors' pids. Anyone can register a guest, so its user is checked."""
    found: dict[int, str] = {}
    for link in filter(None, map(owner.dial, owner.listening(request.pool_id))):
        with link, suppress(MaxrmError):
            status = owner.ask(link, owner.GetStatus())
            if status.account == request.account:
                found |= {g.pid: g.job for g in status.guests if request.jobs.get(g.job) == g.user}
    return found


def signal_processes(request: agent_protocol.SignalProcesses) -> int:
    """Return how many processes got the signal. Even root may signal only its own processes."""
    count = 0
    for pid, started_at in request.started_at.items():
        try:
            process = psutil.Process(pid)
            if user_name(process.uids().real) != account_name():
                raise psutil.AccessDenied
            if abs(process.create_time() - started_at) <= 1:
                process.send_signal(request.signal)
                count += 1
        except psutil.NoSuchProcess:
            pass
        except psutil.AccessDenied:
            raise NotAllowed(f"process {pid} is not yours") from None
    return count


def _without_padding(words: list[str]) -> tuple[str, ...]:
    """A program that sets its own title, as sshd does, leaves empty words after that."""
    return tuple(words) if any(words[1:]) else tuple(filter(None, words))
