"""How an error travels between processes: as the name of its class, a message and a field.

The scheduler's `Answer` carries all three. Release 0.1.0 expects shorter forms in the other
protocols, so those still write them:

    a host's agent       the class name and the message (`encode_error` without the field)
    the monitor slave    `Refusal`, which has a word of its own for each class
    the join socket      `JoinReply.problem`, which is the message alone
    a channel            `Failed`, which describes an OSError or a failed copy
"""

from maxrm.model import errors
from maxrm.model.errors import InvalidInput, MaxrmError
from maxrm.wire.transport.codec import decode, encode

_Body = tuple[str, str | None]


def error_name(error: MaxrmError) -> str:
    """The name of the error's nearest class in `model.errors`, which every receiver knows."""
    return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == errors.__name__)


def error_named(name: str, message: str, field: str | None = None) -> MaxrmError:
    """An unknown name, as a later release may send, gives a plain MaxrmError."""
    kind = getattr(errors, name, None)
    if not (isinstance(kind, type) and issubclass(kind, MaxrmError)):
        return MaxrmError(message)
    return InvalidInput(message, field) if kind is InvalidInput else kind(message)


def encode_error(error: MaxrmError, *, with_field: bool = True) -> tuple[str, bytes]:
    """The error's name and its encoded body."""
    body = (str(error), getattr(error, "field", None)) if with_field else str(error)
    return error_name(error), encode(body)


def decode_error(name: str, body: bytes) -> MaxrmError:
    """Reads a body with or without the field."""
    decoded: _Body | str = decode(body, _Body | str)
    return error_named(name, decoded) if isinstance(decoded, str) else error_named(name, *decoded)
