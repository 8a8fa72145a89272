"""Deals faults to a pool with spares while clients submit."""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from tests.faults import checks
from tests.faults.faults import DECK, kill
from tests.rig import Pool, eventually
from tests.rig.commands import PIPES, finish

HOSTS = ("ws1", "ws2", "ws3", "ws4")
LEASE_S = 5
PAST_THE_LEASE_S = LEASE_S + 6


class Run:
    """The rig needs HOSTS and a `desk`, with cron and clocks."""

    def __init__(self, rig, seed, say=print):
        self.rig, self.seed, self.say = rig, seed, say
        self.chance = random.Random(seed)
        self.dealt, self.released = Counter(), 0
        self.pool = Pool(
            rig,
            hosts={name: {"dedicated": "true", "cpus": 4} for name in HOSTS},
            schedulers=HOSTS[:2],
            xml=f'<jobs lease="{LEASE_S}s"/>',
        )
        self.pool.front = "desk"
        self.pool.up()
        self.pool.sh("mkdir marks")

    @contextmanager
    def submitting(self):
        """Some jobs outlast their lease, so that a lost host still holds one when it lapses."""
        program = self.rig.write("desk.py", Path(__file__).with_name("desk.py").read_text())
        desk = self.pool.spawn("python", program, self.seed, 5 * (PAST_THE_LEASE_S + 4), **PIPES)
        yield
        self.rig.write("stop", "")
        finish(desk)

    def cards(self, count):
        """Whole shuffled decks, so that every kind of fault comes up equally in any long run."""
        decks = (self.chance.sample(DECK, len(DECK)) for _ in range(count // len(DECK) + 1))
        return [card for deck in decks for card in deck][:count]

    def deal(self, cards):
        """A third of the time, two faults are in force together, on different hosts."""
        cards = list(cards)
        while cards:
            together = 2 if self.chance.random() < 1 / 3 else 1
            hand, cards = cards[:together], cards[together:]
            cards += self.play(hand, self.chance.random() < 0.5, self.chance.random() < 0.4)

    def play(self, hand, aim_at_master, past_the_lease):
        """Returns the second card if the first left it no victim, to be played later."""
        missed = []
        hosts = self.chance.sample(HOSTS, len(HOSTS))
        hold_s = PAST_THE_LEASE_S if past_the_lease else self.chance.uniform(0.5, 4)
        if aim_at_master:
            master = self.master()
            hosts.sort(key=lambda name: name != master)
        with ExitStack() as in_force:
            for index, (harm, what) in enumerate(hand):
                hit = partial(self._hit, in_force, harm, what, hosts)
                if not (name := hit() if index else eventually(hit, f"a {what}")):
                    missed.append((harm, what))
                    break
                hosts.remove(name)
                self.dealt[f"{harm.__name__} {what}"] += 1
                self.say(f"{self.dealt.total():4} {harm.__name__} {what} on {name}")
            time.sleep(0.5 if all(harm is kill for harm, _ in hand) else hold_s)
        time.sleep(self.chance.uniform(0, 1.5))
        return missed

    def _hit(self, in_force, harm, what, hosts):
        """The first of the hosts that has such a victim. A fault that misses is not counted."""
        return next((h for h in hosts if in_force.enter_context(harm(self.rig[h], what))), None)

    def master(self):
        return eventually(lambda: self.pool.json("status"), "a master", timeout=120)["master"]

    def marks(self):
        files = (self.rig.home() / "marks").iterdir()
        return {file.name: file.read_text().splitlines() for file in files}

    def verdict(self, patience_s=120):
        """The violations, once the queue has drained or had its time to."""
        with suppress(AssertionError):
            eventually(self._drained, timeout=patience_s)
        self.jobs = self.pool.json("jobs", "--all")
        return checks.violations(self.marks(), self.jobs)

    def _drained(self):
        """The pool holds a job that keeps being lost, and its user would release it."""
        jobs = self.pool.json("jobs")
        for job in jobs:
            if job["state"] == "held" and "keeps being lost" in job["reason"]:
                self.pool.maxrm("release", job["id"])
                self.released += 1
        return not jobs

    def summary(self):
        marks = [[line.split() for line in lines] for lines in self.marks().values()]
        kinds = Counter(kind for lines in marks for kind in {line[0] for line in lines})
        return {
            "faults": self.dealt.total(),
            "acknowledged": kinds["acknowledged"],
            "held and released": self.released,
            "refused": kinds["refused"],
            "seen completing": kinds["recorded"],
            "started again": sum(len(checks.runs_of(lines)) > 1 for lines in marks),
        }
