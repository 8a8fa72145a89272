"""The one error of this package."""

from maxrm.model.errors import Refused


class SandboxError(Refused):
    """The host withholds something that a movable job needs. The message says what."""
