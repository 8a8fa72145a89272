"""Reads a batch job's output on the job's host, so that no folder has to be shared."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import closing

from maxrm.client.jobs.host_files import HostFiles
from maxrm.model.errors import InvalidInput, NotAllowed, NotFound, Refused, Unavailable
from maxrm.model.jobs import JobInfo
from maxrm.model.platforms import DEV_NULL, is_unix
from maxrm.staging import names
from maxrm.wire.channels.blocking import ChannelBroken, Declined
from maxrm.wire.channels.log_ranges import MAX_RANGE_BYTES, read_range
from maxrm.wire.messages.streams import Range, ReadRange
from maxrm.wire.rpc.client import RpcClient

GetJob = Callable[[str], JobInfo]

_POLL_S = 0.1
_REFRESH_S = 0.5
_TAIL_BYTES = 256


def log_size(get_job: GetJob, connection: RpcClient, job: str, *, stderr: bool = False) -> int:
    """How many bytes of output a job or task has written so far."""
    with closing(_LogReader(get_job, connection, job, stderr)) as log:
        return log.read(0, 0).file_size


def logs(
    get_job: GetJob,
    connection: RpcClient,
    job: str,
    *,
    stderr: bool = False,
    offset: int = 0,
    size: int | None = None,
    follow: bool = False,
) -> Iterator[bytes]:
    """The output of a job or task from `offset` on, in pieces, up to `size` bytes.

    With `follow` it goes on until the job has ended, and yields b"" now and then, so that a
    thread can stop. If the job starts again from its beginning, so does its output.
    """
    if offset < 0 or (size or 0) < 0:
        raise InvalidInput("a range of a log cannot be negative")
    left = 2**63 if size is None else size
    tail = b""
    with closing(_LogReader(get_job, connection, job, stderr, following=follow)) as log:
        starts = log.starts
        while left:
            if log.starts != starts:
                starts = log.starts
                if log.read(offset - len(tail), len(tail)).data != tail:
                    offset, tail = 0, b""
            piece = log.read(offset, min(left, MAX_RANGE_BYTES))
            if not follow:
                left = min(left, max(piece.file_size - offset, len(piece.data)))
            if piece.data:
                offset, left = offset + len(piece.data), left - len(piece.data)
                tail = (tail + piece.data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
                yield piece.data
            elif not follow or log.job.ended:
                return
            else:
                yield b""
                time.sleep(_POLL_S)
            if follow:
                log.refresh()


class _LogReader:
    def __init__(
        self,
        get_job: GetJob,
        connection: RpcClient,
        job: str,
        stderr: bool,
        following: bool = False,
    ) -> None:
        self._get_job, self._connection = get_job, connection
        self._stderr, self._following = stderr, following
        self.job = _readable(get_job(job))
        self._refreshed_at = time.monotonic()
        self._files = HostFiles(connection)
        self._unreachable: str | None = None
        self._spooled: dict[str, tuple[str, str]] | None = None  # each log's host and content

    @property
    def starts(self) -> int:
        """How often the job has started from its beginning, which may have rewritten the log."""
        return sum(bool(each.started_at) and not each.restored for each in self.job.attempts)

    def refresh(self) -> None:
        if time.monotonic() - self._refreshed_at > _REFRESH_S:
            self.job = self._get_job(self.job.id)
            self._refreshed_at = time.monotonic()

    def read(self, offset: int, size: int) -> Range:
        job = self.job
        path = job.error if self._stderr else job.output
        hosts = [each.host for each in job.attempts if each.started_at]
        if not hosts or not path:
            return Range(b"", 0)
        try:
            if job.spool and path != DEV_NULL:
                return self._read_staged(hosts[-1], path, offset, size)
            return self._read(hosts[-1], ReadRange(path, offset, size))
        except (OSError, Declined) as error:
            if error.errno == errno.ENOENT and not job.ended:
                return Range(b"", 0)
            kind = NotFound if error.errno == errno.ENOENT else Refused
            cause = error.strerror if isinstance(error, OSError) else error
            raise kind(f"cannot read job {job.id}'s {path} on {hosts[-1]}: {cause}") from None
        except ChannelBroken as error:
            if self._following and not job.ended:
                time.sleep(_REFRESH_S)
                return Range(b"", 0)
            raise Unavailable(f"cannot read job {job.id}'s output: {error}") from None

    def close(self) -> None:
        self._files.close()

    def _read_staged(self, host: str, path: str, offset: int, size: int) -> Range:
        """The log is in the scratch folder, then in the spool, and at its own path once fetched."""
        job = self.job
        name = "stdout" if path == job.output else "stderr"
        if not job.ended:
            return self._read(host, ReadRange(f"{names.scratch_path(job.id)}/{name}", offset, size))
        if self._spooled is None:
            from maxrm.client.jobs.staging import SpoolClient

            with closing(SpoolClient(self._connection)) as spools:
                found = spools.results_of(job)
            self._spooled = {e.path: (found[0], e.content) for e in found[1].logs} if found else {}
        if name not in self._spooled:
            if not is_unix():  # it was fetched on another machine
                return self._read(host, ReadRange(path, offset, size))
            return read_range(path, offset, size)
        spool_host, content = self._spooled[name]
        return self._read(spool_host, ReadRange(names.content_path(content), offset, size))

    def _read(self, host: str, wanted: ReadRange) -> Range:
        maybe_here = wanted.path.startswith("/") and is_unix()
        address = self._connection.membership.address
        is_here = address.embedded and host in address.schedulers  # and not on a cluster
        if maybe_here and (is_here or host == self._unreachable):
            return read_range(wanted.path, wanted.offset, wanted.size)
        for tries_left in (2, 1, 0):
            try:
                return self._files.read(host, wanted)
            except ChannelBroken as error:
                self.close()
                if tries_left and not getattr(error, "reason", ""):
                    continue
                if not maybe_here:
                    raise
                try:  # the folder may be shared
                    piece = read_range(wanted.path, wanted.offset, wanted.size)
                except OSError:
                    raise error from None
                self._unreachable = host
                break
        return piece


def _readable(job: JobInfo) -> JobInfo:
    if job.tasks is not None:
        raise InvalidInput(f"job {job.id} is an array; name one task, as in {job.id}.1")
    if job.detached:
        raise Refused(f"job {job.id} is interactive; 'maxrm attach {job.id}' shows its output")
    if job.interactive and not (job.ended and job.output):
        raise Refused(f"job {job.id} is interactive: its output went to its terminal")
    if job.output is None and job.started_at:
        raise NotAllowed(f"the output of job {job.id} is for {job.user} alone")
    return job
