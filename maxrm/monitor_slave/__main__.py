"""python -m maxrm.monitor_slave STATE_DIR"""

import sys

from maxrm.monitor_slave.service import MonitorSlave
from maxrm.wire.service_process import run_service

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m maxrm.monitor_slave STATE_DIR")
    run_service("monitor slave", lambda signals: MonitorSlave(sys.argv[1]).run(signals))
