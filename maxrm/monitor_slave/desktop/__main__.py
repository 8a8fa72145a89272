"""python -m maxrm.monitor_slave.desktop [UID...]: the watcher alone, in the least memory."""

import sys

from maxrm.model.errors import MaxrmError
from maxrm.monitor_slave.desktop.watcher import Watcher

if __name__ == "__main__":
    try:
        Watcher(list(map(int, sys.argv[1:])), lambda line: print(line, file=sys.stderr)).run()
    except MaxrmError as error:
        sys.exit(f"maxrm: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
