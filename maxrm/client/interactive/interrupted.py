"""The exception for a signal that could not be forwarded. Any system can import it."""


class Interrupted(KeyboardInterrupt):
    """A signal came when there was no job to pass it to."""

    def __init__(self, number: int) -> None:
        self.number = number
