"""A client's request about the images of a job."""

from maxrm.wire.rpc.requests import Request


class DiscardImages(Request, frozen=True):
    """Drop the images of a waiting job, and let it start from the beginning."""

    job: str  # a plain id
