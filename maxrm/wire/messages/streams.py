"""Messages between a client and the launcher, and between the two ends of a channel.

A client's socket carries one channel, to a service of its own user's runner on one host. The
launcher and the runner pass its bytes on unread, and keep nothing that a restart could lose.
"""

from msgspec import Struct

from maxrm.model.failures import FailureKind
from maxrm.wire.messages.link import AccessService, Files, Spool, Terminal
from maxrm.wire.messages.orders import Image
from maxrm.wire.messages.staging import StagingMessage

ClientService = Terminal | AccessService | Files | Spool

PROTOCOL = 1
NO_SUCH_ATTEMPT = "the attempt is not on this host"  # a reason in Hangup, which clients match
NO_ACCESS = "it was started by an earlier release of maxrm, which cannot do that"  # likewise


class _StreamMessage(Struct, frozen=True, tag=True, array_like=True, gc=False):
    pass


class Dial(_StreamMessage, frozen=True):
    protocol: int
    host: str
    service: ClientService


class Carry(_StreamMessage, frozen=True):
    """Bytes of the channel. Both sides send empty ones to learn whether the other is there."""

    data: bytes = b""


class Hangup(_StreamMessage, frozen=True):
    """The channel is closed. With no `reason`, dialling again is likely to work."""

    reason: str = ""


FromClient = Dial | Carry | Hangup
ToClient = Carry | Hangup


class Failed(_StreamMessage, frozen=True):
    """A service could not do what it was asked."""

    reason: str
    errno: int = 0
    passing: bool = False  # the failure is temporary: the service could not be reached
    kind: FailureKind = "unknown"  # set by the services that copy images


class ReadRange(_StreamMessage, frozen=True):
    """Asks the Files service. Answered, in order, by a Range or by Failed."""

    path: str  # absolute, or else within the user's state folder
    offset: int
    size: int


class Range(_StreamMessage, frozen=True):
    data: bytes
    file_size: int


class Piece(_StreamMessage, frozen=True):
    """Part of a bulk transfer, answered by Got. An empty piece ends a sequence of them."""

    data: bytes


class Got(_StreamMessage, frozen=True):
    pass


class Stored(_StreamMessage, frozen=True):
    """All of a transfer is checked and durable."""


class DirectOffer(Struct, frozen=True, array_like=True):
    """Where the receiver of an image listens for that one copy, and the key that is for it."""

    port: int
    key: bytes
    address: str = ""  # the launcher fills it in


class ImagesHeld(_StreamMessage, frozen=True):
    """The first message of an image's copy. It says which of the job's images the receiver has."""

    ids: tuple[str, ...]
    takes_offer: bool = False  # it understands CopiesOffered, which 0.1.0 does not
    direct: DirectOffer | None = None  # release 0.1.0 neither makes one nor takes it up


class GoesDirect(_StreamMessage, frozen=True):
    """Answers a DirectOffer with whether the sender has connected. The receiver then confirms."""

    is_direct: bool


class ImageMade(_StreamMessage, frozen=True):
    """Names the image of a copy that began during its dump. The sender passes it on."""

    image: Image
    sync: bool


class PartsHeld(_StreamMessage, frozen=True):
    """Answers ImageMade with the name, size and CRC of each file that came during the dump."""

    parts: tuple[tuple[str, int, int], ...]


class Progressed(_StreamMessage, frozen=True):
    """Tells the launcher that bytes are arriving by the direct connection."""


class CopiesOffered(_StreamMessage, frozen=True):
    """The programs and libraries that an image carries: the path, size and CRC of each."""

    files: tuple[tuple[str, int, int], ...]


class CopiesHeld(_StreamMessage, frozen=True):
    """Answers CopiesOffered with the parts of the image that need not be sent."""

    names: tuple[str, ...]


class ImageStored(_StreamMessage, frozen=True):
    """The last message of an image's copy."""


BlockingMessage = (
    ImagesHeld
    | GoesDirect
    | ImageMade
    | PartsHeld
    | Progressed
    | CopiesOffered
    | CopiesHeld
    | ImageStored
    | Failed
    | ReadRange
    | Range
    | Piece
    | Got
    | Stored
    | StagingMessage
)
