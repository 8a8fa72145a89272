"""Deals faults to a pool with spares while clients submit."""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

from tests.faults import checks
from tests.faults.disks import Disks
from tests.faults.faults import ALONE, DECK, FOLDERS, delete, kill, takes_host_away
from tests.rig import Pool, eventually
from tests.rig.commands import PIPES, finish

HOSTS = ("ws1", "ws2", "ws3", "ws4")
HOST_OPTIONS = {"cron": True, "clocks": True, "share": True, "disk_size": "600m"}
LEASE_S = 5
PAST_THE_LEASE_S = LEASE_S + 6


class Run:
    """The rig needs HOSTS and a `desk`, with HOST_OPTIONS. The jobs are alice's."""

    def __init__(self, rig, seed, say=print):
        self.rig, self.seed, self.say = rig, seed, say
        self.chance = random.Random(seed)
        self.dealt, self.released, self.disks = Counter(), 0, Disks()
        self.jobs = []
        self.pool = Pool(
            rig,
            hosts={name: {"dedicated": "true", "cpus": 4} for name in HOSTS},
            schedulers=HOSTS[:2],
            xml=f'<jobs lease="{LEASE_S}s"/>',
        )
        self.pool.front = "desk"
        self.pool.up()
        self.pool.join("alice")
        self.pool.sh("mkdir marks logs", user="alice")
        for name in ("desk.py", "job.pl"):
            rig.write(name, Path(__file__).with_name(name).read_text(), user="alice")

    @contextmanager
    def submitting(self):
        """Some jobs outlast their lease, so that a lost host still holds one when it lapses."""
        ticks = round((PAST_THE_LEASE_S + 4) / checks.TICK_S)
        self.desk = self.pool.spawn("python", "desk.py", self.seed, ticks, user="alice", **PIPES)
        with self.disks.watching([self.rig[h] for h in HOSTS], FOLDERS["images"] + "/[0-9]*"):
            yield
            self.rig.write("stop", "", user="alice")
            finish(self.desk, timeout=300)

    def cards(self, count):
        """Whole shuffled decks, so that every kind of fault comes up equally in any long run."""
        decks = (self.chance.sample(DECK, len(DECK)) for _ in range(count // len(DECK) + 1))
        return [card for deck in decks for card in deck][:count]

    def deal(self, cards):
        """A third of the time, two faults are in force together, on different hosts."""
        cards = list(cards)
        while cards:
            together = 2 if self.chance.random() < 1 / 3 and ALONE not in cards[:2] else 1
            hand, cards = cards[:together], cards[together:]
            cards += self.play(hand, self.chance.random() < 0.5, self.chance.random() < 0.4)

    def play(self, hand, aim_at_master, past_the_lease):
        """Returns the second card if the first left it no victim, to be played later."""
        assert self.desk.poll() is None, f"the clients have ended: {self.desk.stderr.read()}"
        missed = []
        hosts = self.chance.sample(HOSTS, len(HOSTS))
        hold_s = PAST_THE_LEASE_S if past_the_lease else self.chance.uniform(0.5, 4)
        if aim_at_master:
            master = self.master()
            hosts.sort(key=lambda name: name != master)
        with ExitStack() as in_force:
            for index, (harm, what) in enumerate(hand):
                hit = partial(self._hit, in_force, harm, what, hosts)
                if not (name := hit() if index else eventually(hit, f"a {what}", timeout=120)):
                    missed.append((harm, what))
                    break
                hosts.remove(name)
                self.dealt[f"{harm.__name__} {what}"] += 1
                self.say(f"{self.dealt.total():5} {harm.__name__} {what} on {name}")
            time.sleep(0.5 if all(harm in (kill, delete) for harm, _ in hand) else hold_s)
        time.sleep(self.chance.uniform(0, 1.5))
        return missed

    def _hit(self, in_force, harm, what, hosts):
        """The first of the hosts that has such a victim. A fault that misses is not counted."""
        return next((h for h in hosts if in_force.enter_context(self._fault(harm, what, h))), None)

    @contextmanager
    def _fault(self, harm, what, name):
        began, etcd_hosts = time.time(), self._etcd_hosts()
        with harm(self.rig[name], what) as is_hit:
            if is_hit and harm is delete and what != "pool's state":
                self.disks.deletions[name].append(began)
            yield is_hit
        if is_hit and (harm, what) == ALONE:
            self.pool.up()
            eventually(lambda: self._etcd_hosts() >= etcd_hosts, "etcd to rejoin", timeout=120)
        if is_hit and takes_host_away(harm, what):
            self.disks.was_away(name, began, time.time())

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
        return checks.violations(self.files("marks"), self.jobs, self.files("logs"), self.disks)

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
            "faults": self.dealt.total(),
            "acknowledged": kinds["acknowledged"],
            "held and released": self.released,
            "refused": kinds["refused"],
            "seen completing": kinds["recorded"],
            "checkpoints": kinds["saved"],
            "moves": kinds["moved"],
            "went back": sum(any(b.count < a.count for a, b in pairwise(each)) for each in ticks),
        }
