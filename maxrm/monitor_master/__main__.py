"""python -m maxrm.monitor_master STATE_DIR OS_CLASS"""

import os
import sys

from maxrm.monitor_master.service import Master
from maxrm.wire.serving import serve

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python -m maxrm.monitor_master STATE_DIR OS_CLASS")
    # The fits are small, so idle BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    serve("monitor master", lambda signals: Master(*sys.argv[1:]).run(signals))
