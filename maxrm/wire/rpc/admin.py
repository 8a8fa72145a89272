"""Requests that only admins may make."""

from typing import Literal

from msgspec import Struct

from maxrm.model.pools.retention import HistoryRetention
from maxrm.wire.rpc.requests import Request


class DrainHosts(Request, frozen=True):
    hosts: tuple[str, ...]
    reason: str = ""


class ResumeHosts(Request, frozen=True):
    hosts: tuple[str, ...]


class VisitHost(Request, frozen=True):
    """Audits what the admin is about to do with their own login. Answered by a HostAccess."""

    action: Literal["login", "ps", "kill"]
    host: str
    detail: str = ""


class RebootHost(Request, frozen=True):
    """One step of a reboot, answered by a HostAccess.

    "drain" begins it. "go" is granted, and audited, once the host is empty; the host then takes
    jobs again as soon as it is back. "abort" undoes both.
    """

    step: Literal["drain", "go", "abort"]
    host: str
    force: bool = False  # whatever jobs or owner it has
    detail: str = ""


class HostAccess(Struct, frozen=True, kw_only=True):
    host: str
    address: str | None  # the declared one
    reboot_command: tuple[str, ...]
    jobs: int  # on it now


class NoteBackup(Request, frozen=True):
    """Audits a backup that has been written."""

    file: str


class ReadAudit(Request, frozen=True):
    since: float | None = None


class SetRetention(Request, frozen=True):
    keep_s: float | None  # None keeps every job
    zone: str


class CountExpired(Request, frozen=True):
    """Answered by an ExpiredPage for the pool's retention period, or in a preview for `keep_s`."""

    preview: bool = False
    keep_s: float | None = None
    after: int = 0  # from the page before


class ExpiredPage(Struct, frozen=True):
    counts: HistoryRetention  # of this page's jobs
    next: int | None
