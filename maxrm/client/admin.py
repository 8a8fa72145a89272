"""The calls for admins: draining, inspecting and rebooting hosts, and reading the audit log."""

import signal as signals
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from maxrm.model.admin import AdminAct, HostProcess, Killed
from maxrm.model.errors import InvalidInput, MaxrmError, NotAllowed, NotFound, TimedOut
from maxrm.model.platforms import require_unix
from maxrm.wire.rpc.admin import (
    DrainHosts,
    HostAccess,
    ReadAudit,
    RebootHost,
    ResumeHosts,
    VisitHost,
)
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.requests import ChangeJobs, JobPage, ListJobs

if TYPE_CHECKING:
    from maxrm.pool.diagnostics.admin_session import AdminSession

__all__ = ["Admin", "AdminAct", "HostProcess", "Killed"]

_POLL_S = 0.5


class Admin:
    """`Client.admin`. Each call raises NotAllowed for other users, and is audited.

    What is done on a host is done through the caller's own SSH login, with their own rights.
    """

    def __init__(self, connection: RpcClient) -> None:
        self._connection = connection

    def drain(self, *hosts: str, reason: str = "") -> None:
        """Start no more jobs there. Those that can move do, and the rest run to their end."""
        self._connection.call(DrainHosts(hosts, reason), None)

    def resume(self, *hosts: str) -> None:
        self._connection.call(ResumeHosts(hosts), None)

    def audit(self, *, since: float | None = None) -> list[AdminAct]:
        """What admins have done, the oldest first."""
        return self._connection.call(ReadAudit(since), list[AdminAct])

    def login(self, host: str, *command: str) -> int:
        """Open a shell, or run a command, on this process's streams. Returns its exit status."""
        access = self._request_access(VisitHost("login", host, " ".join(command)))
        with self._session(access) as session:
            return session.login(command)

    def processes(self, host: str) -> list[HostProcess]:
        """All that `ps` would show the caller there, by pid."""
        access = self._request_access(VisitHost("ps", host))
        with self._session(access) as session:
            return session.processes(self._jobs_on(access.host))

    def kill(
        self,
        host: str,
        *pids: int,
        signal: int = signals.SIGTERM,
        started_at: float | None = None,
    ) -> list[Killed]:
        """Signal the caller's own processes; for one of another user's job, cancel that job.

        If any is neither, nothing is done. `started_at`, from an earlier listing of one process,
        makes sure that its pid has not been given to another since.
        """
        if not pids:
            raise InvalidInput("name a process by its pid; 'maxrm admin ps' lists them")
        if signal not in signals.valid_signals():
            raise InvalidInput(f"there is no signal {signal}")
        detail = f"signal {int(signal)} for pid {' '.join(map(str, pids))}"
        access = self._request_access(VisitHost("kill", host, detail))
        with self._session(access) as session:
            listed = {each.pid: each for each in session.processes(self._jobs_on(access.host))}
            chosen = [_killable(listed, pid, started_at, session) for pid in dict.fromkeys(pids)]
            if signal not in (signals.SIGTERM, signals.SIGKILL):
                for other in (each for each in chosen if each.user != session.user):
                    raise NotAllowed(
                        f"process {other.pid} is {other.user}'s, so it cannot be signalled; "
                        f"with TERM or KILL, its job {other.job} is cancelled"
                    )
            if own := [each for each in chosen if each.user == session.user]:
                session.signal(own, signal)
        done = [Killed(each.pid, None if each in own else each.job) for each in chosen]
        if jobs := tuple(each.job for each in done if each.job):
            self._connection.call(ChangeJobs("cancel", jobs), None)
        return done

    def reboot(
        self,
        host: str,
        *,
        force: bool = False,
        timeout_s: float | None = None,
        progress: Callable[[int], None] = lambda jobs: None,
    ) -> None:
        """Drain the host, wait until its jobs have gone, and run the pool's reboot command there.

        It takes jobs again once it is back, unless it was drained before. With `force`, neither
        jobs nor an owner hold it up. `progress` is told twice a second how many jobs are left.
        If that raises, or the wait or the command fails, the drain is undone.
        """
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        access = self._request_access(RebootHost("drain", host, force))
        try:
            with self._session(access) as session:
                go = RebootHost("go", access.host, force)
                while (access := self._connection.call(go, HostAccess)).jobs and not force:
                    if deadline is not None and time.monotonic() >= deadline:
                        raise TimedOut(f"{access.host} still has jobs, so it was not rebooted")
                    progress(access.jobs)
                    time.sleep(_POLL_S)
                session.reboot(access.reboot_command)
        except BaseException as error:
            with suppress(MaxrmError):
                why = str(error) or "it was interrupted"
                self._connection.call(RebootHost("abort", access.host, detail=why), HostAccess)
            raise

    def _request_access(self, request: VisitHost | RebootHost) -> HostAccess:
        """Have the scheduler check and audit what the caller is about to do on a host."""
        require_unix("logging in to a host as an admin")
        return self._connection.call(request, HostAccess)

    def _session(self, access: HostAccess) -> "AdminSession":
        from maxrm.pool.diagnostics.admin_session import AdminSession

        return AdminSession(self._connection.membership.address, access.host, access.address)

    def _jobs_on(self, host: str) -> dict[str, str]:
        """The user of each job on the host, by the job's id."""
        found: dict[str, str] = {}
        after: tuple[int, int] | None = (0, -1)
        while after is not None:
            page: JobPage = self._connection.call(ListJobs(after=after, host=host), JobPage)
            found |= {job.id: job.user for job in page.jobs}
            after = page.next
        return found


def _killable(
    listed: dict[int, HostProcess], pid: int, started_at: float | None, session: "AdminSession"
) -> HostProcess:
    process = listed.get(pid)
    if process is None or (started_at is not None and abs(process.started_at - started_at) > 1):
        raise NotFound(f"{session.host} has no process {pid} now; 'maxrm admin ps' lists them")
    if process.user != session.user and process.job is None:
        raise NotAllowed(
            f"process {pid} is {process.user}'s, and no job of this pool; only they or root may "
            "end it"
        )
    return process
