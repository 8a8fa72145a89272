"""A pool with a spare, whose etcd has a small quota."""

import pytest

from tests.rig import Pool, eventually

# Runs on a scheduler's host. It fills etcd with keys of its own, or deletes them.
BALLAST = """
import glob, itertools, sys, time
from maxrm.scheduler.spare import etcd_access
from maxrm.wire import etcd

(folder,) = glob.glob("/var/tmp/maxrm-*/*/etcd")
folder = folder.removesuffix("/etcd")
client = etcd_access.open_journal(folder, lambda: etcd_access.read_deployment(folder)).etcd
if sys.argv[1] == "delete":
    client.call("kv/deleterange", {"key": b"ballast/", "range_end": b"ballast0"})
    sys.exit()
# The first alarm comes while the file still has free pages, which the scheduler wins back.
for number in itertools.count():
    try:
        client.transact([], [etcd.put(f"ballast/{number}", bytes(200_000))])
    except etcd.NoSpace:
        every = {"key": b"ballast/", "range_end": b"ballast0", "count_only": True}
        if int(client.call("kv/range", every)["count"]) > 70 and time.monotonic() > stored_at + 6:
            break
        time.sleep(0.2)
    else:
        stored_at = time.monotonic()
"""


@pytest.fixture(scope="module")
def pool(make_module_rig):
    rig = make_module_rig("ws1", "ws2", "ws3")
    hosts = {name: {"dedicated": "true"} for name in ("ws1", "ws2", "ws3")}
    xml = '<state etcd="16M"/><jobs lease="5s"/>'
    pool = Pool(rig, hosts=hosts, schedulers=["ws1", "ws2"], xml=xml).up()
    eventually(lambda: pool.json("status")["spares"], "a spare")
    return pool


def test_jobs_run_on_while_etcd_is_full_and_the_pool_recovers_by_itself(pool):
    job = pool.submit("--shell", "until [ -e go ]; do echo >> beats; sleep 0.1; done")
    pool.job_in(job, "running")
    pool.python(BALLAST, "fill")
    assert "NOSPACE" in eventually(lambda: pool.json("status")["alarms"])[0]
    assert "NOSPACE" in pool.maxrm("status").stderr
    refused = pool.maxrm("submit", "--", "true", check=False)
    assert (refused.stdout, "space exceeded" in refused.stderr) == ("", True)
    beats = pool.rig.home("pool") / "beats"
    wanted = beats.stat().st_size + 60
    eventually(lambda: beats.stat().st_size > wanted, "the job to outlive its lease", timeout=25)

    pool.rig.write("go", "")
    pool.python(BALLAST, "delete")
    assert len(pool.job_in(job, "completed")["attempts"]) == 1
    eventually(lambda: not pool.json("status")["alarms"], "the alarm to end")
    assert [each["id"] for each in pool.json("jobs", "--all")] == [job]


def test_a_spare_has_the_totals_of_dropped_jobs_when_it_takes_over(pool):
    pool.maxrm("wait", pool.submit("--array", "1-3", "--", "true"))
    total = pool.json("usage")["total"]
    pool.maxrm("admin", "history", "--keep", "1s", "--yes")
    eventually(lambda: pool.json("jobs", "--all") == [], "the jobs to be dropped")
    pool.maxrm("admin", "history", "--keep", "forever")
    status = eventually(lambda: (now := pool.json("status"))["spares"] and now, "a spare")
    pool.rig[status["master"]].power_cut()
    pool.default_host = status["spares"][0]
    assert pool.json("status")["master"] != status["master"]
    assert (pool.json("jobs", "--all"), pool.json("usage")["total"]) == ([], pytest.approx(total))
