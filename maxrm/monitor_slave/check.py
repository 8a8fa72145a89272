"""python -m maxrm.monitor_slave.check POOL_ID [ACCOUNT]: how the owner is sensed, as JSON."""

import json
import os
import pwd
import sys

from maxrm.model.errors import MaxrmError
from maxrm.monitor_slave.owner.presence import REMEDY
from maxrm.system.linux import proc
from maxrm.wire.messages import owner

_RESTART = "run maxrm up again"


def check_sensing(pool_id: str, account: str | None = None) -> dict[str, str | None]:
    """The sensor in use, and a problem and its remedy or None.

    `account` runs the pool, and is by default the caller's.
    """
    link = owner.connect(pool_id, pwd.getpwnam(account).pw_uid if account else os.getuid())
    if link is None:
        return {"sensor": "none", "problem": "its monitor is not running", "remedy": _RESTART}
    try:
        with link:
            status = owner.ask(link, owner.GetStatus())
    except MaxrmError as error:
        return {"sensor": "none", "problem": str(error), "remedy": _RESTART}
    problem = remedy = None
    if status.state == "unknown":
        problem, _, remedy = status.reason.partition("; ")
    elif status.sensor == "none":
        problem, remedy = "it has a desktop that cannot be sensed", REMEDY
    elif not status.dedicated and proc.others_are_hidden():
        problem = "/proc hides other accounts, so guests' load cannot be told from the owner's"
        remedy = "add the pool's account to the group in the gid= option of /proc"
    return {
        "sensor": "dedicated" if status.dedicated else status.sensor,
        "problem": problem,
        "remedy": (remedy or _RESTART) if problem else None,
    }


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit("usage: python -m maxrm.monitor_slave.check POOL_ID [ACCOUNT]")
    print(json.dumps(check_sensing(*sys.argv[1:])))
