"""An owner's claim and terms of lending: who may change them, and keeping them over restarts."""

import math
import os

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.errors import InvalidInput, NewerFormat, NotAllowed, Unavailable
from maxrm.model.pools.lending import Lending
from maxrm.model.units import LONGEST_S, format_moment
from maxrm.wire import stored

FILE = "owner"


class Caller(Struct, frozen=True, kw_only=True):
    user: str
    admin: bool
    named_owner: str | None
    guest: bool  # it is part of a job

    @property
    def speaks_for_owner(self) -> bool:
        """The named owner or, if the host names none, anyone who is there other than by a job."""
        return self.admin or (self.user == self.named_owner if self.named_owner else not self.guest)

    def must_be_owner(self) -> None:
        if not self.speaks_for_owner:
            raise NotAllowed(
                f"only {self.named_owner}, who owns this host, or an admin may do that"
                if self.named_owner
                else "a job cannot speak for the owner; log in to this host first"
            )


class _StoredTerms(Struct, frozen=True, kw_only=True):
    claimed_by: str | None = None
    claim_ends_at: float | None = None
    lending: Lending = Lending()


class LendingTerms:
    """The stored claim and terms. If their file is unreadable, the host is kept for its owner."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, FILE)
        self._current = _StoredTerms()
        self._unreadable = ""
        self._newer = False
        try:
            self._current = stored.load(self._path, _StoredTerms)
        except FileNotFoundError:
            pass
        except NewerFormat as error:
            self._unreadable, self._newer = str(error), True
        except (OSError, InvalidInput) as error:
            self._unreadable = f"{error}; run maxrm owner release on the host"

    @property
    def lending(self) -> Lending:
        return self._current.lending

    def claim_at(self, unix_time: float) -> tuple[str | None, float | None]:
        """Who holds a claim, and when it ends."""
        user, ends_at = self._current.claimed_by, self._current.claim_ends_at
        return (user, ends_at) if ends_at is None or unix_time < ends_at else (None, None)

    def why_kept(self, unix_time: float) -> str:
        """Why the owner keeps the host now; empty if it is lent."""
        user, ends_at = self.claim_at(unix_time)
        if user:
            return f"claimed by {user}" + (f" until {format_moment(ends_at)}" if ends_at else "")
        hours = self.lending.kept_at(unix_time)
        return f"kept by its owner during {hours}" if hours else self._unreadable

    def claim(self, caller: Caller, for_s: float | None, unix_time: float) -> None:
        caller.must_be_owner()
        if for_s is not None and not 0 < for_s <= LONGEST_S:
            raise InvalidInput("a claim must last more than 0s, and at most 100 years")
        ends_at = None if for_s is None else unix_time + for_s
        holder, held_until = self.claim_at(unix_time)
        if holder and not _may_release(caller, holder):
            # Taking the claim over would be a way to end it.
            if (ends_at or math.inf) > (held_until or math.inf):
                self._change(replace(self._current, claim_ends_at=ends_at))
            return
        self._change(replace(self._current, claimed_by=caller.user, claim_ends_at=ends_at))

    def release(self, caller: Caller, unix_time: float) -> None:
        holder, _ = self.claim_at(unix_time)
        if holder is None:
            caller.must_be_owner()
        elif not _may_release(caller, holder):
            raise NotAllowed(f"{holder} claimed this host; ask them or an admin to release it")
        self._change(replace(self._current, claimed_by=None, claim_ends_at=None))

    def lend(self, caller: Caller, lending: Lending) -> None:
        caller.must_be_owner()
        lending.check()
        self._change(replace(self._current, lending=lending))

    def _change(self, new: _StoredTerms) -> None:
        """Apply the change at once, even if it cannot be stored."""
        if self._newer:
            raise NewerFormat(self._unreadable)
        self._current, self._unreadable = new, ""
        try:
            stored.save(self._path, new)
        except OSError as error:
            raise Unavailable(
                f"done, but only until the monitor restarts: {self._path}: {error.strerror}"
            ) from None


def _may_release(caller: Caller, holder: str) -> bool:
    return caller.admin or caller.user in (holder, caller.named_owner)
