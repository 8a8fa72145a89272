"""The errors that maxrm reports. Each message gives the cause and, where there is one, a remedy."""


class MaxrmError(Exception):
    """Base of every error that is meant for a person."""


class InvalidInput(MaxrmError, ValueError):
    """A value or a file is wrong. `field` names the job field at fault, if there is one."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class NotFound(MaxrmError):
    """There is no such job, host or entry."""


class NotAllowed(MaxrmError):
    """The caller may not do this."""


class Refused(MaxrmError):
    """The request is well formed, but the pool cannot meet it."""


class Unavailable(MaxrmError):
    """The pool does not answer, or cannot store anything now. Trying again may work."""


class TimedOut(MaxrmError, TimeoutError):
    """A wait ended before the thing that it waited for."""


class NewerFormat(MaxrmError):
    """Something was written by a later release, and was left untouched."""


class PoolWarning(UserWarning):
    """Something that a user should know, though the call goes on."""
