"""What a service's process needs: a log, enough descriptors, and signals as events."""

import logging
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from maxrm.model.errors import MaxrmError

_MAX_DESCRIPTORS = 65_536


class ServiceSignals:
    """Readable once SIGHUP, SIGTERM or SIGINT has come."""

    def __init__(self) -> None:
        self.fd, write_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)

    def only_reload(self) -> bool:
        """Read the signals that have come. False means that the service must end."""
        return set(os.read(self.fd, 4096)) <= {signal.SIGHUP}


def run_service(name: str, run: Callable[[ServiceSignals], None]) -> None:
    """Run a service, and exit without waiting for threads that may hang."""
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s {name}: %(message)s")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_DESCRIPTORS)), hard))
    status = 0
    try:
        run(ServiceSignals())
    except (MaxrmError, OSError) as error:
        logging.error("%s", error)
        status = 1
    sys.stderr.flush()
    os._exit(status)
