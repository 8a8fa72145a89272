"""Runs the host recovery service: `python -m maxrm.pool.tender STATE_FOLDER`.

The node daemon's plan stores this module's name, so it cannot change. See `host_recovery.py`.
"""

import sys

from maxrm.pool.host_recovery import main

if __name__ == "__main__":
    main(sys.argv[1])
