"""Opens links to runners, sends orders over them, and tracks the leases that they carry."""

from maxrm.scheduler.core.state.leader import LeaderState, Link
from maxrm.scheduler.core.state.records import StraysNoted
from maxrm.wire.messages.launcher import Connect, Deliver
from maxrm.wire.messages.orders import Order, StopAttempt


def link_to(core: LeaderState, user: str, host: str) -> Link:
    link = core.runners.links.get((user, host))
    if link is None:
        link = core.runners.links[user, host] = Link(user, host)
    return link


def connect(core: LeaderState, link: Link) -> None:
    """Have the link opened, unless it is open or opening. A Roster or LinkDown follows."""
    if link.clock is None and not link.connecting:
        link.connecting = True
        core.instructions.append(Connect(link.user, link.host))


def send(core: LeaderState, link: Link, order: Order) -> None:
    """Pass the order on if the link is open. If not, the next Roster shows what is left to do."""
    if link.clock is not None:
        core.instructions.append(Deliver(link.user, link.host, order))


def renew_soon(core: LeaderState, link: Link) -> None:
    """Ask for a Roster, whose answer carries the host's closed times and the jobs' time limits."""
    if link.clock is not None:
        core.instructions.append(Connect(link.user, link.host))


def send_clean_up(core: LeaderState, link: Link, order: Order) -> None:
    """Send an order that removes something, and keep reconnecting until that is gone."""
    mark_possible_orphans(core, link)
    if isinstance(order, StopAttempt) and link.clock is not None:
        link.stopping.add((order.job, order.attempt))
    send(core, link, order)


def mark_possible_orphans(core: LeaderState, link: Link) -> None:
    """Record that this host may hold orphaned attempts or images.

    Every leader reconnects to it until they are gone.
    """
    link.orphans_since = last_renewal(core)
    if (link.user, link.host) not in core.state.ledger.strays:
        core.record(StraysNoted(link.user, link.host, True))


def last_renewal(core: LeaderState) -> tuple[int, int]:
    """The serial of the newest Renew. Serials rise across links and leaders."""
    return core.state.ledger.epoch, core.runners.renewals


def extend_lease(core: LeaderState, link: Link, lease_s: float) -> None:
    """Set the scheduler's lease deadline after the host's.

    A job therefore freezes before it is started elsewhere.
    """
    margin_s = max(2.0, lease_s / 20)
    link.expires_at = max(link.expires_at, core.now.steady + lease_s + margin_s)


def closed_times(core: LeaderState, host: str) -> tuple[tuple[float, float], ...]:
    """The host's coming maintenance windows, in Unix time."""
    found = core.hosts.by_name.get(host)
    return found.closed if found else ()
