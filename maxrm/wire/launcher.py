"""Between the scheduler and its launcher. A link joins it to one user's runner on one host."""

from msgspec import Struct

from maxrm.model.failures import FailureKind
from maxrm.wire.orders import Image, Order, Report


class _Message(Struct, frozen=True, tag=True, gc=False):
    pass


class Connect(_Message, frozen=True):
    """Try once to open the link. A Roster follows, even if it was open already, or LinkDown."""

    user: str
    host: str


class Deliver(_Message, frozen=True):
    """Pass an order on, with the leader's epoch. It is dropped if the link is not open."""

    user: str
    host: str
    order: Order


class CopyImage(_Message, frozen=True):
    """Copy an image between two of a user's runners, opening links as needed."""

    user: str
    image: Image
    source: str
    target: str
    sync: bool = True


class Admit(_Message, frozen=True):
    """Who may open streams: every known public key, with its user."""

    keys: dict[str, str]


class KeepSpools(_Message, frozen=True):
    """A staged job has ended. The user's spools other than these are no longer needed."""

    user: str
    spools: tuple[str, ...]


class WakeHost(_Message, frozen=True):
    """Send a host a Wake-on-LAN packet."""

    host: str
    mac: str
    address: str


class Reported(_Message, frozen=True):
    user: str
    host: str
    report: Report


class LinkDown(_Message, frozen=True):
    """The link broke, could not be opened, or was closed by an idle runner (`reason` is empty)."""

    user: str
    host: str
    reason: str


class ImageCopied(_Message, frozen=True):
    """The one answer to CopyImage. With no `problem`, the copy is checked and durable."""

    image: Image
    source: str
    target: str
    problem: str = ""
    kind: FailureKind = "unknown"  # of the problem; image_corrupt and image_missing blame `source`


ToLauncher = Connect | Deliver | CopyImage | Admit | KeepSpools | WakeHost
FromLauncher = Reported | LinkDown | ImageCopied
