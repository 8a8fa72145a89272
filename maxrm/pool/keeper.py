"""Runs the node daemon: `python -m maxrm.pool.keeper STATE_FOLDER [--foreground]`.

Units and crontabs store this module's name, so it cannot change. See `daemon/node_daemon.py`.
"""

import os
import sys

from maxrm.pool.daemon.node_daemon import main

if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), detach="--foreground" not in sys.argv[2:])
