"""The calls for the owner of this workstation. They need no scheduler and no membership.

A machine may be in several pools. Each call goes to all of them, and returns each one's status.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from maxrm.client.desktop import entries
from maxrm.model.errors import InvalidInput, MaxrmError, Unavailable
from maxrm.model.platforms import require_linux
from maxrm.model.pools.lending import Lending, OwnerStatus

if TYPE_CHECKING:
    from maxrm.wire.messages.owner import OwnerRequest


def require_lending_support() -> None:
    require_linux("lending a machine to a pool", "this one can only submit and follow jobs")


def status() -> list[OwnerStatus]:
    """Raises Unavailable if no pool runs on this machine."""
    require_lending_support()
    from maxrm.wire.messages.owner import GetStatus

    return _ask_all(GetStatus())


def claim(for_s: float | None = None) -> list[OwnerStatus]:
    """Make the guests leave, and take no more until `release`, or for `for_s` seconds."""
    require_lending_support()
    from maxrm.wire.messages.owner import Claim

    return _ask_all(Claim(for_s))


def release() -> list[OwnerStatus]:
    require_lending_support()
    from maxrm.wire.messages.owner import Release

    return _ask_all(Release())


def lend(lending: Lending) -> list[OwnerStatus]:
    """Replace the hours that the owner keeps, and the limits on what is lent."""
    lending.check()
    require_lending_support()
    from maxrm.wire.messages.owner import SetLending

    return _ask_all(SetLending(lending))


def _ask_all(request: "OwnerRequest") -> list[OwnerStatus]:
    """A failure in one pool is raised only after the others have had the request."""
    from maxrm.wire.messages import owner

    answers, errors, dedicated = [], [], []
    for link in filter(None, map(owner.dial, owner.listening())):
        with link:
            try:
                found = owner.ask(link, owner.GetStatus())
                if found.dedicated and not isinstance(request, owner.GetStatus):
                    dedicated.append(found)
                else:
                    answers.append(
                        found if request == owner.GetStatus() else owner.ask(link, request)
                    )
            except MaxrmError as error:
                errors.append(error)
    if errors and not (answers and isinstance(request, owner.GetStatus)):
        raise errors[0]
    if dedicated and not answers:
        raise Unavailable(
            f"this machine is dedicated to the pool {dedicated[0].pool}, so it has no owner; "
            f"ask {dedicated[0].account} to change that"
        )
    if not answers:
        raise Unavailable("no pool runs on this machine, so it has no guests")
    return sorted(answers, key=lambda found: (found.dedicated, found.pool))


def _uids(accounts: Sequence[str]) -> list[int]:
    require_lending_support()
    import pwd

    uids = []
    for account in accounts:
        try:
            uids.append(pwd.getpwnam(account).pw_uid)
        except (KeyError, ValueError):
            raise InvalidInput(f"there is no account {account!r} on this machine") from None
    return uids


@contextmanager
def watching(
    accounts: Sequence[str] = (), on_end: Callable[[MaxrmError | None], None] | None = None
) -> Iterator[str]:
    """Report this desktop session's input from a thread, and give the name of the sensor.

    Only the pools that `accounts` run are told, or all if none is named. Raises Unavailable if
    the session cannot be sensed. The thread calls `on_end` as it ends, with the cause if it failed.
    """
    require_lending_support()
    from maxrm.monitor_slave.desktop.watcher import Watcher

    watcher = Watcher(_uids(accounts))

    def run() -> None:
        problem = None
        try:
            watcher.run()
        except MaxrmError as error:
            problem = error
        if on_end:
            on_end(problem)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield watcher.sensor
    finally:
        watcher.stop()
        thread.join()


def become_watcher(accounts: Sequence[str] = ()) -> NoReturn:
    """Replace this process with a watcher, which then has only its own small imports loaded."""
    words = ["-P", "-m", "maxrm.monitor_slave.desktop", *map(str, _uids(accounts))]
    os.execv(sys.executable, [sys.executable, *words])


def install(accounts: Sequence[str] = ()) -> str:
    """Start a watcher with each of the caller's desktop sessions. Returns the entry's path."""
    _uids(accounts)  # refuses an account that does not exist
    return entries.install_watcher(accounts)
