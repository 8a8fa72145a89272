"""The Client class, which turns each call into a request to the scheduler."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, get_args

from msgspec.structs import replace

from maxrm.client import pools
from maxrm.client.jobs.move_results import why_not_moved, why_not_saved
from maxrm.client.jobs.submission import complete_spec
from maxrm.model.errors import InvalidInput, Refused, Unavailable
from maxrm.model.forecast import HostForecast
from maxrm.model.hosts import HostInfo
from maxrm.model.jobs import Explanation, JobInfo, Submitted
from maxrm.model.platforms import require_linux, require_unix
from maxrm.model.spec import Interactive, JobSpec, Session, SignalTarget
from maxrm.model.staging import Fetched
from maxrm.model.status import Changes, PoolStatus
from maxrm.wire.rpc import requests
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.images import DiscardImages
from maxrm.wire.transport.codec import decode

if TYPE_CHECKING:
    from maxrm.client.admin import Admin
    from maxrm.client.cron import Cron
    from maxrm.client.forward import Forward
    from maxrm.client.reservations import Reservations
    from maxrm.model.usage import Statistics, Usage


class Client:
    """A pool, as its user sees it. Safe to share between threads.

    Jobs are named by id (`17`, `17.3`), by range (`3-9`) or as `last`. Every error is a
    MaxrmError.
    """

    def __init__(self, pool: str | None = None, *, timeout_s: float = 20.0) -> None:
        """Use the named pool, or the default one. With neither, a pool of this machine starts.

        A call raises Unavailable once no scheduler has answered for `timeout_s`.
        """
        membership = pools.open_pool(pool)
        revive = (lambda: pools.open_pool(pool)) if membership.address.embedded else None
        self._connection = RpcClient(membership, timeout_s, revive)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def cron(self) -> "Cron":
        from maxrm.client.cron import Cron

        return Cron(self._connection)

    @property
    def reservations(self) -> "Reservations":
        from maxrm.client.reservations import Reservations

        return Reservations(self._connection)

    @property
    def admin(self) -> "Admin":
        from maxrm.client.admin import Admin

        return Admin(self._connection)

    def submit(self, job: JobSpec | Sequence[str]) -> Submitted:
        """Queue a job, or a command with the defaults. It is durable when this returns."""
        spec = complete_spec(_spec_of(job))
        if spec.stage_in or spec.stage_out or spec.renames:
            require_unix("staging files", "put the files on the pool's hosts yourself")
            from maxrm.client.jobs.staging import spool

            spec = spool(self._connection, spec)
        return self._connection.call(requests.SubmitJob(spec), Submitted)

    def run(
        self,
        job: JobSpec | Sequence[str],
        *,
        stdin: int | None = 0,
        stdout: int = 1,
        stderr: int = 2,
        pty: bool | None = None,
        x11: bool = False,
    ) -> JobInfo:
        """Run a job now, on these file descriptors, and return it once it has ended or is detached.

        It gets a terminal if `pty` says so, or by default if the descriptors are one. Raises
        Refused if no host can take it now.
        """
        require_unix("an interactive job", "submit a batch job instead")
        from maxrm.client.interactive.session import run

        ended = run(
            self.submit,
            self._connection,
            _spec_of(job),
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pty=pty,
            x11=x11,
        )
        show_new_files([ended])
        return ended

    def start(self, job: JobSpec | Sequence[str], session: Session = "terminal") -> JobInfo:
        """Start an interactive job with no client, and return it once it runs or has ended.

        `session` gives it a "terminal", "pipes", or a "desktop" of its own. With "jupyter", the
        command must start JupyterLab. Raises Refused if no host can take it now.
        """
        if session not in get_args(Session):
            raise InvalidInput(f"a session is one of {', '.join(get_args(Session))}", "session")
        serves = session if session in ("desktop", "jupyter") else ""
        wiring = Interactive(pty=session == "terminal", detached=True, serves=serves)
        return self.wait_started(self.submit(replace(_spec_of(job), interactive=wiring)).id)

    def attach(
        self, job: str, *, stdin: int | None = 0, stdout: int = 1, stderr: int = 2
    ) -> JobInfo:
        """Join these descriptors to an interactive job, and show its desktop if it has one.

        Returns the job once it has ended or is detached. In the main thread, a signal detaches it.
        """
        require_unix("attaching to a job")
        from maxrm.client.sessions.attaching import attach

        found = self._woken(job)
        return attach(self._connection, found, stdin, stdout, stderr) or self.job(found.id)

    def exec(
        self,
        job: str,
        command: Sequence[str],
        *,
        stdin: int | None = 0,
        stdout: int = 1,
        stderr: int = 2,
        pty: bool | None = None,
    ) -> int:
        """Run a command inside a running job, as `run` would run it, and return its exit status.

        Raises Refused if the job is not running, or if it ends or moves before the command does.
        """
        require_unix("running a command inside a job")
        from maxrm.client.interactive import console, session
        from maxrm.client.jobs.access import once_running

        words = complete_spec(_spec_of(command)).command
        running = once_running(self._connection, self.job(job))
        streams = console.Console(stdin, stdout, stderr, pty)
        return session.execute(self._connection, running.id, running.attempts[-1], words, streams)

    def signal(self, job: str, signal: int | str, *, to: SignalTarget = "job") -> None:
        """Send a signal, such as "USR1", to a running job, or to an array's running tasks.

        With `to`, only its first process ("script") or its running "steps" get it.
        """
        from maxrm.client.jobs import access

        if to not in get_args(SignalTarget):
            raise InvalidInput(f"a signal goes to one of {', '.join(get_args(SignalTarget))}", "to")
        number, found = access.signal_number(signal), self.jobs(job)
        running = [each for each in found if each.host and not each.ended]
        for each in running or found[:1]:
            access.send_signal(
                self._connection, access.once_running(self._connection, each), number, to
            )

    def forward(self, job: str, port: int | None = None, *, local: int = 0) -> "Forward":
        """Make a job's TCP port reachable here, on the port `local` or any free one.

        With no `port`, the job must be one of JupyterLab. This then returns once that has
        started, and the result's `url` has its token.
        """
        require_linux("forwarding a port", "only there can maxrm tell which user connects")
        from maxrm.client.sessions.attaching import forward

        return forward(self._connection, self._woken(job), port, local)

    def logs(
        self,
        job: str,
        *,
        stderr: bool = False,
        offset: int = 0,
        size: int | None = None,
        follow: bool = False,
    ) -> Iterator[bytes]:
        """A job's output from `offset` on: all so far, `size` bytes, or until the job ends."""
        from maxrm.client.jobs.logs import logs

        return logs(
            self.job, self._connection, job, stderr=stderr, offset=offset, size=size, follow=follow
        )

    def log_size(self, job: str, *, stderr: bool = False) -> int:
        from maxrm.client.jobs.logs import log_size

        return log_size(self.job, self._connection, job, stderr=stderr)

    def fetch(self, job: str, *, to: str | None = None) -> Fetched:
        """Bring the staged results of ended jobs into the job's folder, or into `to`."""
        require_unix("fetching staged results")
        from maxrm.client.jobs.staging import fetch

        return fetch(self._connection, job, self.jobs(job), to=to)

    def preview(self, job: JobSpec) -> Explanation:
        """Where the job would go now. Raises what `submit` would, and queues nothing."""
        return self._connection.call(requests.PreviewJob(complete_spec(job)), Explanation)

    def jobs(
        self,
        *jobs: str,
        user: str | None = None,
        ended: bool = False,
        fold: bool = False,
        host: str | None = None,
        placed: bool = False,
        ended_since: float | None = None,
    ) -> list[JobInfo]:
        """The jobs named, or else the unfinished ones, and with `ended` the history too.

        Arrays come task by task, or with `fold` as one row each. With `host`, only the jobs and
        tasks that are on it now are listed, and with `placed` those on any host. `ended_since` adds
        the jobs that ended at that moment or later.
        """
        ended = ended or bool(jobs) or ended_since is not None
        filters = {"host": host, "placed": placed, "ended_since": ended_since}
        pages = self._pages(jobs=jobs, user=user, ended=ended, fold=fold, **filters)
        found = [job for page in pages for job in page]
        if ended_since is None:
            return found
        return [job for job in found if job.ended_at is None or job.ended_at >= ended_since]

    def job(self, job: str) -> JobInfo:
        """One job or task, or an array as one row."""
        found = self.jobs(job, fold=True)
        if len(found) != 1:
            raise InvalidInput(f"{job} names {len(found)} jobs; name one")
        return found[0]

    def spec(self, job: str) -> JobSpec:
        """What one of your jobs, tasks or arrays asked for, with any later edits."""
        return self._connection.call(requests.ReadSpec(job), JobSpec)

    def wait(self, *jobs: str, timeout_s: float | None = None) -> list[JobInfo]:
        """Block until the jobs have ended, and return them, an array as one row."""
        request = requests.AwaitJobs(jobs)
        ended: list[JobInfo] = self._connection.call(request, list[JobInfo], timeout_s)
        show_new_files(ended)
        return ended

    def wait_started(
        self, job: str, *, after_attempt: int = 0, timeout_s: float | None = None
    ) -> JobInfo:
        """Block until an attempt with a higher number has started, or the job has ended."""
        request = requests.AwaitJobs((job,), "started", after_attempt)
        return self._await_one(request, timeout_s)

    def why(self, job: str) -> Explanation:
        return self._connection.call(requests.ExplainJob(job), Explanation)

    def cancel(self, *jobs: str) -> None:
        """End the jobs, in whatever state. Their processes may take a few seconds to go."""
        self._connection.call(requests.ChangeJobs("cancel", jobs), None)

    def hold(self, *jobs: str) -> None:
        """Keep waiting jobs from starting."""
        self._connection.call(requests.ChangeJobs("hold", jobs), None)

    def release(self, *jobs: str) -> None:
        self._connection.call(requests.ChangeJobs("release", jobs), None)

    def requeue(self, *jobs: str) -> None:
        """Stop running jobs, and have them start from the beginning under the same ids."""
        self._connection.call(requests.ChangeJobs("requeue", jobs), None)

    def edit(self, job: str, **changes: Any) -> None:
        """Change JobSpec fields of a job, or of a whole array, for the attempts still to start.

        A new time limit also holds for those that run.
        """
        self._connection.call(requests.EditJob(job, changes), None)

    def rerun(self, job: str, *, failed_only: bool = False, tasks: Sequence[int] = ()) -> Submitted:
        """Submit a job again, under a new id; of an array, all tasks or the chosen ones."""
        return self._connection.call(requests.RerunJob(job, failed_only, tuple(tasks)), Submitted)

    def checkpoint(self, job: str) -> JobInfo:
        """Save an image of a running job. Raises Refused, with the reason, if that fails."""
        return self._move(requests.MoveJob(job, migrate=False))

    def discard_checkpoint(self, job: str) -> JobInfo:
        """Give up the images of a waiting or held job, and let it start from the beginning."""
        id = self.job(job).id
        self._connection.call(DiscardImages(id), None)
        return self.job(id)

    def migrate(self, job: str, *, to: str | None = None) -> JobInfo:
        """Move a running job. Raises Refused, with the reason, if it has not moved as asked."""
        return self._move(requests.MoveJob(job, migrate=True, host=to))

    def hosts(self) -> list[HostInfo]:
        return self._connection.call(requests.ListHosts(), list[HostInfo])

    def forecast(self, host: str) -> HostForecast:
        return self._connection.call(requests.ForecastHost(host), HostForecast)

    def status(self) -> PoolStatus:
        return self._connection.call(requests.GetStatus(), PoolStatus)

    def usage(
        self,
        by: Sequence[str] = ("user",),
        *,
        since: float | None = None,
        until: float | None = None,
        user: str | None = None,
        account: str | None = None,
        host: str | None = None,
        department: str | None = None,
        zone: str | None = None,
    ) -> "Usage":
        """What jobs have used, running ones included, and what that costs.

        `by` holds any of user, account, host and department, and one of day, week, month and
        year, which are counted in `zone` or in local time.
        """
        from maxrm.client.usage import sum_usage

        return sum_usage(
            self._connection,
            by,
            since,
            until,
            {"user": user, "account": account, "host": host, "department": department},
            zone,
        )

    def statistics(
        self, *, since: float | None = None, until: float | None = None, step_s: float | None = None
    ) -> "Statistics":
        """The pool over time, for admins. The step is the nearest that is kept for that period."""
        from maxrm.model.usage import Statistics
        from maxrm.wire.rpc.accounting import GetStatistics

        return self._connection.call(GetStatistics(since, until, step_s), Statistics)

    def watch(self) -> Iterator[Changes]:
        """The pool's hosts and jobs, then their changes as they are pushed, without end.

        It reconnects by itself after an outage, and yields about once a second even if nothing
        changed, so that a thread can stop.
        """
        while True:
            try:
                for answer in self._connection.answers(requests.Watch()):
                    yield decode(answer.body, Changes) if answer.status == "ok" else Changes()
            except Unavailable as error:
                yield Changes(problem=str(error))

    def _pages(self, **fields: Any) -> Iterator[tuple[JobInfo, ...]]:
        """The answer to ListJobs. The scheduler makes each page while the caller uses the last."""
        request = requests.ListJobs(**fields)
        page: requests.JobPage = self._connection.call(request, requests.JobPage)
        while page.next is not None:
            next_page: Callable[[], requests.JobPage]
            next_page = self._connection.begin(replace(request, after=page.next), requests.JobPage)
            yield page.jobs
            page = next_page()
        yield page.jobs

    def _woken(self, job: str) -> JobInfo:
        """The caller's job. If it is a detached one that was put aside, it is released."""
        found = self.job(job)
        if found.state == "held" and found.detached and found.folder:
            self.release(found.id)
        return found

    def _await_one(self, request: requests.AwaitJobs, timeout_s: float | None = None) -> JobInfo:
        found: list[JobInfo] = self._connection.call(request, list[JobInfo], timeout_s)
        return found[0]

    def _move(self, request: requests.MoveJob) -> JobInfo:
        before = self.job(request.job)
        id: str = self._connection.call(replace(request, job=before.id), str)
        job = self._await_one(requests.AwaitJobs((id,), "settled"))
        if request.migrate:
            problem = why_not_moved(before, job, request.host)
        else:
            problem = why_not_saved(before, job)
        if problem:
            raise Refused(f"job {id}: {problem}")
        return job


def show_new_files(jobs: list[JobInfo]) -> None:
    """Open the jobs' folders, which makes an NFS client forget the names that it found missing."""
    logs = (os.path.dirname(path) for job in jobs for path in (job.output, job.error) if path)
    for folder in {*(job.folder for job in jobs), *logs}:
        with suppress(OSError):
            os.scandir(folder).close()


def _spec_of(job: JobSpec | Sequence[str]) -> JobSpec:
    if isinstance(job, str):
        raise InvalidInput("a command is a list of words, such as ['echo', 'hi']", "command")
    return job if isinstance(job, JobSpec) else JobSpec(command=tuple(job))
