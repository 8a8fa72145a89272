"""How many threads numpy and scipy may use in maxrm's own programs."""

import os


def keep_to_one_thread() -> None:
    """Call before either is imported. The arrays are small, so further threads would only spin."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
