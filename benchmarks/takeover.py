"""Seconds from the power cut of the master's host until a new job starts. Needs root.

The pool has three hosts and stock settings. The master's host holds a member of etcd; in every
other round that member is made etcd's own leader first, which is the slower case.
"""

import time

from benchmarks.figures import Figure, Target
from tests.rig import Pool, Rig, eventually

HOSTS, ROUNDS = ("ws1", "ws2", "ws3"), 3
LEAD_ETCD = """
import glob, os, sys
from maxrm.model.pools.deployment import Deployment
from maxrm.wire import stored
from maxrm.wire import etcd

(file,) = glob.glob("/var/tmp/maxrm-*/*/deployment")
deployment = stored.load(file, Deployment)
tls = etcd.write_tls_files(deployment.etcd, os.path.dirname(file)).context()
client = etcd.Etcd(lambda: etcd.endpoints_of(deployment), tls)
by_id = {member["ID"]: member for member in client.call("cluster/member/list", {})["members"]}
wanted = next(id for id, member in by_id.items() if member["name"] == sys.argv[1])
leader = client.call("maintenance/status", {})["leader"]
if leader != wanted:
    at_leader = etcd.Etcd(lambda: by_id[leader]["clientURLs"], tls)
    at_leader.call("maintenance/transfer-leadership", {"targetID": wanted})
"""


def take_over_s(pool, etcd_leads_there):
    def ready():
        status = pool.json("status")
        return status["spares"] and set(pool.host_states().values()) == {"available"} and status

    status = eventually(ready, "a spare and all hosts", timeout=120)
    master = pool.rig[status["master"]]
    master.python(LEAD_ETCD, master.name if etcd_leads_there else status["spares"][0])
    started = pool.rig.home() / "started"
    started.unlink(missing_ok=True)
    time.sleep(0.5)

    cut_at = time.time()
    master.power_cut()
    pool.submit("--", "touch", "started")
    eventually(started.exists, "the job to start")
    taken_s = started.stat().st_mtime - cut_at
    master.boot()
    return taken_s


def measure():
    cases = {"an etcd follower": [], "etcd's leader": []}
    with Rig(*HOSTS, "client", cron=True) as rig:
        pool = Pool(rig, hosts={name: {} for name in HOSTS}, schedulers=HOSTS[:2])
        pool.default_host = "client"
        pool.up()
        for _ in range(ROUNDS):
            for case, times in cases.items():
                times.append(take_over_s(pool, case == "etcd's leader"))
    for case, times in cases.items():
        yield Figure(f"Power cut of the master and {case}, to a start", times, "s", [Target(5)])
