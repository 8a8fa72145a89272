"""How long a job stands still when it moves, beside CRIU's bare dump and restore of the same job.

The job itself adds up the gaps in its ticks. The hosts are namespaces of this machine, so they
share its processors and its disk.
"""

import sys
import threading
from contextlib import contextmanager, suppress

import psutil

from benchmarks.figures import Figure, Target, growth
from tests.migrate.scenarios import await_free, shaped
from tests.rig import Pool, Rig, eventually

MOVES = 5
REWRITES = {"all of it all the time": 200, "4 MB of it a second": 1}  # pages in each millisecond
RANDOM, SPARSE = "random", "sparse"  # one byte in eight of the second is not zero

# A move stops every clock but this one.
JOB = """
import os, socket, sys, time
megabytes, pages, content = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
data, step = bytearray(megabytes * 10**6), 1 if content == "random" else 8
for at in range(0, len(data), 10**6):
    data[at : at + 10**6 : step] = os.urandom(10**6 // step)
host, last, still, at = socket.gethostname(), time.time(), 0.0, 0
print("ready", flush=True)
while True:
    time.sleep(0.001)
    for _ in range(pages):
        at = (at + 4096) % len(data)
        data[at] = (data[at] + 1) % 256
    here, now = socket.gethostname(), time.time()
    still, last = still + (now - last if now - last > 0.05 else 0), now
    if here != host:
        print(still, flush=True)
        host, still = here, 0.0
"""
# As PID 1 of new namespaces, it times CRIU alone. That syncs, sums and sends nothing.
BARE = """
import os, subprocess, sys, tempfile, time
open("/proc/sys/kernel/ns_last_pid", "w").write("1000")
no_streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
    with open(folder + "/out", "w") as out:
        words = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all", *sys.argv[1:]]
        job = subprocess.Popen(words, start_new_session=True, **no_streams | {"stdout": out})
    while not os.path.getsize(folder + "/out"):
        time.sleep(0.05)
    criu = ["setpriv", "--inh-caps=-setuid", "--ambient-caps=-setuid", "criu"]
    options = ["--unprivileged", "--images-dir", folder]
    began = time.monotonic()
    subprocess.run([*criu, "dump", "--tree", str(job.pid), *options], check=True, **no_streams)
    dump_s = time.monotonic() - began
    job.wait()
    began = time.monotonic()
    subprocess.run([*criu, "restore", "--restore-detached", *options], check=True, **no_streams)
    print(dump_s + time.monotonic() - began)
"""


def command(megabytes, pages, content=RANDOM):
    return sys.executable, "-c", JOB, megabytes, pages, content


def bare_s(pool, words):
    namespaces = ("unshare", "-Uc", "--keep-caps", "-pfm", "--kill-child", "--mount-proc")
    return float(pool.run(*namespaces, sys.executable, "-c", BARE, *words, on="ws2").stdout)


def pauses_s(pool, words, moves=MOVES):
    job = pool.submit("--tag", "desk", "--", *words)
    log = pool.rig.home() / f"maxrm-{job}.out"
    for done in range(moves + 1):
        if done:
            pool.maxrm("migrate", job, timeout=300)
        eventually(lambda done=done: log.exists() and log.read_text().count("\n") > done)
        eventually(lambda: (pool.job(job)["memory_used_mib"] or 0) > words[3] * 0.9)
    pool.maxrm("cancel", job)
    pool.job_in(job, "cancelled")
    return [float(line) for line in log.read_text().split()[1:]]


@contextmanager
def largest_process_mb(rig):
    """Yields a list whose one item is the most that any of maxrm's own processes has held."""
    peak, done = [0.0], threading.Event()

    def watch():
        while not done.wait(0.5):
            for host in rig:
                for process in (*host.processes("maxrm.runner"), *host.processes("maxrm.launch")):
                    with suppress(psutil.Error):
                        peak[0] = max(peak[0], process.memory_info().rss / 1e6)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        done.set()
        thread.join()


def beside_criu(pool):
    for (what, pages), factor in zip(REWRITES.items(), (1.5, 1), strict=True):
        words = command(200, pages)
        bare = Figure(
            f"CRIU alone, 200 MB, rewriting {what}", [bare_s(pool, words) for _ in range(5)], "s"
        )
        target = Target(bare.times(factor), basis=f"{factor} x CRIU")
        yield bare
        yield Figure(
            f"Pauses of a move, 200 MB, rewriting {what}", pauses_s(pool, words), "s", [target]
        )


def ten_times_the_memory(pool):
    pauses = []
    for megabytes in (200, 2000):
        with largest_process_mb(pool.rig) as peak:
            samples = pauses_s(pool, command(megabytes, 1), moves=3)
        pauses.append(Figure(f"Pauses of a move, {megabytes:,} MB, while watched", samples, "s"))
        yield from (pauses[-1], Figure("maxrm's largest process meanwhile", peak, "MB"))
    yield growth("memory", *pauses)


def on_gigabit_links(pool):
    cases = [(what, pages, RANDOM) for what, pages in REWRITES.items()]
    with shaped(list(pool.rig), "1gbit"):
        for what, pages, content in [*cases, (*cases[0][:2], SPARSE)]:
            label = f"Pauses of a move at 1 Gbit/s, 200 MB of {content} bytes, rewriting {what}"
            yield Figure(label, pauses_s(pool, command(200, pages, content), moves=3), "s")


def measure():
    with Rig("ws1", "ws2", "ws3") as rig:
        desk = {"tags": "desk", "dedicated": "true"}  # or any other load would starve the job
        pool = Pool(rig, hosts={"ws1": {}, "ws2": desk, "ws3": desk}).up()
        await_free(pool, "ws2", "ws3")
        for part in (beside_criu, ten_times_the_memory, on_gigabit_links):
            yield from part(pool)
