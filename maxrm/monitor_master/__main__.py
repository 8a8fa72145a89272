"""python -m maxrm.monitor_master STATE_DIR OS_CLASS"""

import sys

from maxrm.monitor_master.service import MonitorMaster
from maxrm.system.threads import keep_to_one_thread
from maxrm.wire.service_process import run_service

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python -m maxrm.monitor_master STATE_DIR OS_CLASS")
    keep_to_one_thread()
    run_service("monitor master", lambda signals: MonitorMaster(*sys.argv[1:]).run(signals))
