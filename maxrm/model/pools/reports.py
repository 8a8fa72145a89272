"""The reports of starting, stopping, joining and examining a pool."""

from typing import Literal

from msgspec import Struct


class Remark(Struct, frozen=True):
    """One sentence about some hosts, or about the whole pool if it names no hosts."""

    text: str
    hosts: tuple[str, ...] = ()


class PoolReport(Struct, frozen=True, kw_only=True):
    pool: str
    hosts: tuple[str, ...] = ()  # where it was done
    changes: tuple[Remark, ...] = ()  # added to the caller's account, or removed from it
    facts: tuple[Remark, ...] = ()  # such as which failures the pool survives
    warnings: tuple[Remark, ...] = ()
    failures: tuple[Remark, ...] = ()  # these need the caller to act
    notice: str = ""  # for the owners of desktops that are new to the pool


class Finding(Struct, frozen=True, kw_only=True):
    """One of the doctor's checks on one host. A warning costs a feature; a problem stops jobs."""

    host: str = ""
    check: str
    verdict: Literal["ok", "warning", "problem"]
    detail: str
    remedy: str = ""
