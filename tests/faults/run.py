"""Injects faults into a pool with spares while clients submit."""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

from tests.faults import checks
from tests.faults.faults import ALL_FAULTS, FOLDERS, NEEDS_UP, delete, kill, takes_host_away
from tests.faults.image_copies import ImageCopies
from tests.rig import Pool, eventually
from tests.rig.commands import PIPES, finish

HOSTS = ("ws1", "ws2", "ws3", "ws4")
HOST_OPTIONS = {"cron": True, "clocks": True, "share": True, "disk_size": "600m"}
LEASE_S = 5
PAST_THE_LEASE_S = LEASE_S + 6


class Run:
    """The rig needs HOSTS and a host named `client`, with HOST_OPTIONS. The jobs are alice's."""

    def __init__(self, rig, seed, log=print):
        self.rig, self.seed, self.log = rig, seed, log
        self.chance = random.Random(seed)
        self.injected, self.released, self.images = Counter(), 0, ImageCopies()
        self.jobs = []
        self.pool = Pool(
            rig,
            hosts={name: {"dedicated": "true", "cpus": 4} for name in HOSTS},
            schedulers=HOSTS[:2],
            xml=f'<jobs lease="{LEASE_S}s"/>',
        )
        self.pool.default_host = "client"
        self.pool.up()
        self.pool.join("alice")
        self.pool.sh("mkdir marks logs", user="alice")
        for name in ("clients.py", "job.pl"):
            rig.write(name, Path(__file__).with_name(name).read_text(), user="alice")

    @contextmanager
    def submitting(self):
        """Some jobs outlast their lease, so that a lost host still holds one when it expires."""
        ticks = round((PAST_THE_LEASE_S + 4) / checks.TICK_S)
        self.clients = self.pool.spawn(
            "python", "clients.py", self.seed, ticks, user="alice", **PIPES
        )
        with self.images.watching([self.rig[h] for h in HOSTS], FOLDERS["images"] + "/[0-9]*"):
            yield
            self.rig.write("stop", "", user="alice")
            finish(self.clients, timeout=300)

    def draw_faults(self, count):
        """Shuffles the whole list repeatedly, so that a long run has every kind equally often."""
        rounds = (
            self.chance.sample(ALL_FAULTS, len(ALL_FAULTS))
            for _ in range(count // len(ALL_FAULTS) + 1)
        )
        return [fault for shuffled in rounds for fault in shuffled][:count]

    def inject_all(self, faults):
        """A third of the time, two faults are in force together, on different hosts."""
        faults = list(faults)
        while faults:
            together = 2 if self.chance.random() < 1 / 3 and NEEDS_UP not in faults[:2] else 1
            batch, faults = faults[:together], faults[together:]
            faults += self.inject(batch, self.chance.random() < 0.5, self.chance.random() < 0.4)

    def inject(self, batch, aim_at_master, past_the_lease):
        """Injects one or two faults at once. Returns the second if no host was left for it."""
        assert self.clients.poll() is None, f"the clients have ended: {self.clients.stderr.read()}"
        missed = []
        hosts = self.chance.sample(HOSTS, len(HOSTS))
        hold_s = PAST_THE_LEASE_S if past_the_lease else self.chance.uniform(0.5, 4)
        if aim_at_master:
            master = self.master()
            hosts.sort(key=lambda name: name != master)
        with ExitStack() as in_force:
            for index, (fault, what) in enumerate(batch):
                hit = partial(self._hit, in_force, fault, what, hosts)
                if not (name := hit() if index else eventually(hit, f"a {what}", timeout=120)):
                    missed.append((fault, what))
                    break
                hosts.remove(name)
                self.injected[f"{fault.__name__} {what}"] += 1
                self.log(f"{self.injected.total():5} {fault.__name__} {what} on {name}")
            time.sleep(0.5 if all(fault in (kill, delete) for fault, _ in batch) else hold_s)
        time.sleep(self.chance.uniform(0, 1.5))
        return missed

    def _hit(self, in_force, fault, what, hosts):
        """Injects a fault on the first host that has its target, and returns that host or None."""
        return next((h for h in hosts if in_force.enter_context(self._fault(fault, what, h))), None)

    @contextmanager
    def _fault(self, fault, what, name):
        began, etcd_hosts = time.time(), self._etcd_hosts()
        with fault(self.rig[name], what) as is_hit:
            if is_hit and fault is delete and what != "pool's state":
                self.images.deletions[name].append(began)
            yield is_hit
        if is_hit and (fault, what) == NEEDS_UP:
            self.pool.up()
            eventually(lambda: self._etcd_hosts() >= etcd_hosts, "etcd to rejoin", timeout=120)
        if is_hit and takes_host_away(fault, what):
            self.images.was_away(name, began, time.time())

    def _etcd_hosts(self):
        data = FOLDERS["pool's state"] + "/*/etcd/**/member/wal/*.wal"
        return {name for name in HOSTS if any(self.rig[name].disk.glob(data))}

    def master(self):
        return eventually(lambda: self.pool.json("status"), "a master", timeout=120)["master"]

    def files(self, folder):
        """The lines of each job's file in `marks` or `logs`."""
        files = (self.rig.home("alice") / folder).iterdir()
        return {file.name: file.read_text().splitlines() for file in files}

    def verdict(self, patience_s=120):
        """The violations, once the queue has drained or had its time to."""
        with suppress(AssertionError):
            eventually(self._drained, timeout=patience_s)
        self.jobs = self.pool.json("jobs", "--all", user="alice")
        return checks.violations(self.files("marks"), self.jobs, self.files("logs"), self.images)

    def _drained(self):
        """The pool holds a job that keeps being lost, and its user would release it."""
        jobs = self.pool.json("jobs", user="alice")
        for job in jobs:
            if job["state"] == "held" and "keeps being lost" in job["reason"]:
                self.pool.maxrm("release", job["id"])
                self.released += 1
        return not jobs

    def summary(self):
        marks = [[line.split() for line in lines] for lines in self.files("marks").values()]
        kinds = Counter(line[0] for lines in marks for line in lines)
        ticks = [checks.ticks_of(lines) for lines in marks]
        return {
            "faults": self.injected.total(),
            "acknowledged": kinds["acknowledged"],
            "held and released": self.released,
            "refused": kinds["refused"],
            "seen completing": kinds["recorded"],
            "checkpoints": kinds["saved"],
            "moves": kinds["moved"],
            "went back": sum(any(b.count < a.count for a, b in pairwise(each)) for each in ticks),
        }
