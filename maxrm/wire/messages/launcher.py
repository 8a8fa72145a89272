"""Messages between the scheduler and its launcher. A link leads to one user's runner on a host."""

from msgspec import Struct

from maxrm.model.failures import FailureKind
from maxrm.wire.messages.orders import Image, Order, Report


class _LauncherMessage(Struct, frozen=True, tag=True, gc=False):
    pass


class Connect(_LauncherMessage, frozen=True):
    """Try once to open the link. A Roster follows, even if it was open already, or LinkDown."""

    user: str
    host: str


class Deliver(_LauncherMessage, frozen=True):
    """Pass an order on, with the leader's epoch. It is dropped if the link is not open."""

    user: str
    host: str
    order: Order


class CopyImage(_LauncherMessage, frozen=True):
    """Copy an image between two of a user's runners, opening links as needed."""

    user: str
    image: Image
    source: str
    target: str
    sync: bool = True


class ExpectImage(_LauncherMessage, frozen=True):
    """A job is about to be dumped, and this copy is likely to follow. It may begin meanwhile.

    The copy's image has no id, and an estimated size. Nothing answers this.
    """

    copy: CopyImage


class Admit(_LauncherMessage, frozen=True):
    """Lists who may open streams: every known public key, with its user."""

    keys: dict[str, str]


class KeepSpools(_LauncherMessage, frozen=True):
    """A staged job has ended. The user's spools other than these are no longer needed."""

    user: str
    spools: tuple[str, ...]


class WakeHost(_LauncherMessage, frozen=True):
    """Send a host a Wake-on-LAN packet."""

    host: str
    mac: str
    address: str


class Reported(_LauncherMessage, frozen=True):
    user: str
    host: str
    report: Report


class LinkDown(_LauncherMessage, frozen=True):
    """The link broke, could not be opened, or was closed by an idle runner (`reason` is empty)."""

    user: str
    host: str
    reason: str


class ImageCopied(_LauncherMessage, frozen=True):
    """The one answer to CopyImage. With no `problem`, the copy is checked and durable."""

    image: Image
    source: str
    target: str
    problem: str = ""
    kind: FailureKind = "unknown"  # of the problem; image_corrupt and image_missing blame `source`


ToLauncher = Connect | Deliver | CopyImage | ExpectImage | Admit | KeepSpools | WakeHost
FromLauncher = Reported | LinkDown | ImageCopied
