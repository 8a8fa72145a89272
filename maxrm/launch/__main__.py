"""`python -m maxrm.launch STATE_DIR EPOCH`, with the scheduler's socket as stdin."""

import logging
import os
import sys

from maxrm.launch.service import Launcher
from maxrm.model.errors import MaxrmError
from maxrm.system.linux import libc


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s launcher: %(message)s")
    libc.reuse_large_buffers()
    status = 0
    try:
        Launcher(sys.argv[1], int(sys.argv[2]), scheduler_fd=0).run()
    except (MaxrmError, OSError) as error:
        logging.error("%s", error)
        status = 1
    except Exception:
        logging.exception("crashed")
        status = 1
    # Exit at once: threads may still wait for hosts, and the next launcher needs the port.
    os._exit(status)


main()
