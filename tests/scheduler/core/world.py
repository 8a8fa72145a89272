"""A pool in memory around the real core: hosts that obey wire/orders.py, over links that break."""

import itertools
from collections import deque
from dataclasses import dataclass, field

from maxrm.model.errors import MaxrmError
from maxrm.model.hosts import HostFacts, HostReport, HostSample
from maxrm.model.jobs import Submitted
from maxrm.model.pool import HostConfig, PoolConfig
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core import events
from maxrm.scheduler.core.machine import Scheduler
from maxrm.scheduler.core.records import Record
from maxrm.scheduler.core.state import State
from maxrm.scheduler.policies import load_policies
from maxrm.scheduler.store.formats import decode_entry, encode_entry
from maxrm.wire import orders as o
from maxrm.wire.codec import decode
from maxrm.wire.launcher import Connect, CopyImage, Deliver, ImageCopied, LinkDown, Reported
from maxrm.wire.requests import ChangeJobs, SubmitJob

MONDAY = 1_798_416_000.0


@dataclass
class Process:
    job: str
    number: int
    launch: o.Launch
    leased_until: float
    paused: bool
    ran_s: float = 0.0
    frozen: str = ""
    image: o.Image | None = None
    mobility: o.Mobility | None = None
    remarks: tuple = ()

    def executes(self, now):
        lapsed = self.launch.leased and now > self.leased_until
        return not (self.paused or self.frozen or lapsed)


@dataclass
class Runner:
    world: "World"
    user: str
    host: str
    open: bool = False
    live: dict = field(default_factory=dict)
    ended: dict = field(default_factory=dict)
    images: dict = field(default_factory=dict)
    unsynced: set = field(default_factory=set)  # a power cut takes these images
    inbox: deque = field(default_factory=deque)
    outbox: deque = field(default_factory=deque)
    roster_at: float = 0.0

    def report(self, report):
        if self.open:
            self.outbox.append(Reported(self.user, self.host, report))

    def status(self, p):
        found = {"image": p.image, "mobility": p.mobility, "remarks": p.remarks}
        return o.AttemptChanged(p.job, p.number, frozen=p.frozen, ran_s=p.ran_s, **found)

    def roster(self):
        self.roster_at = self.world.now
        live = tuple(map(self.status, self.live.values()))
        held = tuple((image.job, id) for id, image in self.images.items())
        self.report(o.Roster(self.world.now, live, tuple(self.ended.values()), held))

    def end(self, key, outcome, **more):
        p = self.live.pop(key, None)
        usage = {"ran_s": p.ran_s, "cpu_s": p.ran_s, "image": p.image} if p else {}
        self.ended[key] = o.AttemptEnded(*key, outcome, **usage, **more)
        self.report(self.ended[key])

    def dump(self, p):
        id, ran_s = f"image{next(self.world.ids)}", p.launch.ran_s + p.ran_s
        made = {"size_mib": 1, "made_at": self.world.wall, "connections": self.world.connections}
        p.image = self.images[id] = o.Image(id=id, job=p.job, ran_s=ran_s, **made)

    def obey(self, order):
        key = (getattr(order, "job", None), getattr(order, "attempt", None))
        p = self.live.get(key)
        match order:
            case o.StartAttempt() if not p and key not in self.ended:
                self.start(key, order)
            case o.StopAttempt() if key not in self.ended:
                saves = p and p.launch.movable and order.outcome == "evicted"
                if saves:
                    self.dump(p)
                self.end(key, "checkpointed" if saves else order.outcome if p else "lost")
            case o.SetPaused() if p:
                p.paused = order.paused
            case o.CheckpointAttempt() if p and self.world.dump_problem:
                self.report(o.CheckpointFailed(*key, self.world.dump_problem))
            case o.CheckpointAttempt() if p:
                p.paused |= order.pause
                self.dump(p)
                self.unsynced |= {p.image.id} if order.in_transit else set()
                self.report(o.Checkpointed(*key, p.image, p.paused))
            case o.ForgetAttempt():
                self.ended.pop(key, None)
            case o.DropImages():
                self.images = {id: i for id, i in self.images.items() if id not in order.ids}
            case o.Renew():
                for job, number, paused in order.attempts:
                    if p := self.live.get((job, number)):
                        p.leased_until, p.paused = order.clock + order.lease_s, paused

    def start(self, key, order):
        if order.image and order.image.id not in self.images:
            self.end(key, "restore_failed", detail="the checkpoint is no longer on this host")
        elif order.image and self.host in self.world.broken:
            self.end(key, "restore_failed", detail="another libc")
        elif self.host in self.world.broken:
            self.end(key, "not_started", exit_code=127, detail="no such program")
        else:
            p = Process(*key, order.launch, order.clock + order.lease_s, order.paused)
            self.live[key], p.mobility = p, self.world.mobility if p.launch.movable else None
            cut = order.image.connections if order.image else ()
            p.remarks = tuple(f"its connection to {peer} was cut" for peer in cut)
            self.world.starts.append((order.job, self.host, order.image is not None))
            self.report(o.AttemptStarted(*key, p.remarks))


class World:
    """Hosts are given as name=dict(facts and pool file settings); they have two CPUs by default."""

    def __init__(self, hosts=None, **settings):
        hosts = hosts or {"a": {}, "b": {}}
        declared = {"tags", "dedicated", "owner"}
        self.config = PoolConfig(
            name="lab",
            hosts=tuple(
                HostConfig(name=name, **{k: v for k, v in given.items() if k in declared})
                for name, given in hosts.items()
            ),
            schedulers=(next(iter(hosts)),),
            **settings,
        )
        usual = {"os": "Linux", "release": "Debian 12.4", "arch": "x86_64", "cpus": 2}
        usual |= {"memory_mib": 4096, "checkpoint_problem": None}
        self.facts = {
            name: HostFacts(name=name, **usual | {k: given[k] for k in given.keys() - declared})
            for name, given in hosts.items()
        }
        self.samples = {name: HostSample(owner="absent", disk_free_mib=9999) for name in hosts}
        self.now, self.wall_offset, self.epoch = 1000.0, MONDAY - 1000, 0
        self.ids = itertools.count(1)
        self.journal, self.replies, self.runners, self.errands = [], {}, {}, deque()
        self.starts, self.ended = [], {}
        self.cut, self.broken, self.dump_problem = set(), set(), ""
        self.mobility = o.Mobility()  # what the next roster says of a job that starts
        self.connections = ()  # of the images that are made
        self.take_over()
        self.flow()

    @property
    def core(self):
        return self.scheduler.core

    @property
    def wall(self):
        return self.now + self.wall_offset

    def replay(self):
        state = State()
        for entry in self.journal:
            for record in decode_entry(entry):
                record.apply(state)
        return state

    def take_over(self):
        """Another scheduler leads, with nothing but the journal."""
        for runner in self.runners.values():
            self.close(runner)
        self.errands.clear()
        self.epoch += 1
        self.scheduler = Scheduler(self.replay(), self.config, load_policies(self.config), "admin")
        self.core.state.finished.clear()
        self.handle(events.Elected(self.epoch))
        reports = [
            HostReport(name, self.samples[name], facts) for name, facts in self.facts.items()
        ]
        self.handle(events.HostsReported(reports))

    def handle(self, event):
        instructions = self.scheduler.handle(event, events.Now(self.now, self.wall))
        if records := [each for each in instructions if isinstance(each, Record)]:
            self.journal.append(encode_entry(records))
        for job in (job for _, jobs in self.core.state.finished for job in jobs):
            assert job.id not in self.ended, f"job {job.id} ended twice"
            self.ended[job.id] = job
        self.core.state.finished.clear()
        for each in instructions:
            if isinstance(each, events.Reply):
                self.replies[each.id] = each.answer
            elif isinstance(each, Connect | CopyImage):
                self.errands.append(each)
            elif isinstance(each, Deliver) and (runner := self.runner(each.user, each.host)).open:
                runner.inbox.append(each.order)

    def runner(self, user, host):
        return self.runners.setdefault((user, host), Runner(self, user, host))

    def close(self, runner):
        runner.open = False
        runner.inbox.clear()
        runner.outbox.clear()

    def break_link(self, runner):
        if runner.open:
            self.close(runner)
            runner.outbox.append(LinkDown(runner.user, runner.host, "it broke"))

    def run_errand(self):
        errand = self.errands.popleft()
        if isinstance(errand, Connect):
            runner = self.runner(errand.user, errand.host)
            if errand.host in self.cut:
                runner.outbox.append(LinkDown(errand.user, errand.host, "no route"))
            else:
                runner.open = True
                runner.roster()
            return
        image, problem = errand.image, ""
        if {errand.source, errand.target} & self.cut:
            problem = "no route"
        elif image.id not in self.runner(errand.user, errand.source).images:
            problem = "the checkpoint is no longer on this host"
        else:
            target = self.runner(errand.user, errand.target)
            target.images[image.id] = image
            target.unsynced |= set() if errand.sync else {image.id}
        self.handle(ImageCopied(image, errand.source, errand.target, problem))

    def steps(self):
        """Everything that could happen next."""
        found = [self.run_errand] if self.errands else []
        for runner in self.runners.values():
            if runner.inbox:
                found.append(lambda r=runner: r.obey(r.inbox.popleft()))
            if runner.outbox:
                found.append(lambda r=runner: self.handle(r.outbox.popleft()))
        return found

    def flow(self, until=lambda: False):
        """Deliver messages until there are none."""
        for _ in range(100_000):
            if until():
                return
            if not self.steps():
                self.handle(events.Settled())
            if steps := self.steps():
                steps[0]()
            elif not self.core.dirty:
                return
        raise AssertionError("the messages never stop")

    def tick(self, seconds):
        for p in self.processes():
            p.ran_s += seconds * p.executes(self.now)
        self.now += seconds
        for runner in self.runners.values():
            if self.now - runner.roster_at >= min(self.config.lease_s / 4, 30):
                runner.roster()
        self.handle(events.Ticked())

    def wait(self, seconds, step_s=5.0):
        while seconds > 0:
            self.tick(min(seconds, step_s))
            self.flow()
            seconds -= step_s

    def ask(self, request, user="alice", id=None):
        id = id or str(next(self.ids)).encode()
        ended = {name: job.phase == "completed" for name, job in self.ended.items()}
        self.handle(events.Asked(id, user, request, ended))
        if isinstance(self.replies[id], MaxrmError):
            raise self.replies[id]
        return self.replies[id]

    def queue(self, user="alice", id=None, **fields):
        """Submit, and let nothing happen yet."""
        spec = JobSpec(**{"command": ("work",), "folder": "/", "environment": {}} | fields)
        return decode(self.ask(SubmitJob(spec), user, id), Submitted).id

    def submit(self, user="alice", **fields):
        id = self.queue(user, **fields)
        self.flow()
        return id

    def change(self, action, *ids, user="alice"):
        self.ask(ChangeJobs(action, ids), user)
        self.flow()

    def job(self, id):
        return self.ended.get(id) or self.core.state.job(id)

    def host_of(self, id):
        return self.job(id).attempts[-1].host

    def outcomes(self, id):
        return [attempt.outcome for attempt in self.job(id).attempts]

    def processes(self, id=None):
        return [p for r in self.runners.values() for p in r.live.values() if id in (None, p.job)]

    def executing(self, id=None):
        return [p.job for p in self.processes(id) if p.executes(self.now)]

    def holder(self, id):
        return next((r, k) for r in self.runners.values() for k in r.live if k[0] == id)

    def finish(self, id, exit_code=0, outcome=None, **more):
        runner, key = self.holder(id)
        outcome = outcome or ("failed" if exit_code else "completed")
        runner.end(key, outcome, exit_code=exit_code, **more)
        self.flow()

    def save_periodically(self, id):
        runner, key = self.holder(id)
        runner.dump(runner.live[key])
        runner.report(o.Checkpointed(*key, runner.live[key].image, False))

    def examine(self, id, **found):
        runner, key = self.holder(id)
        runner.live[key].mobility = o.Mobility(**found)
        runner.report(runner.status(runner.live[key]))
        self.flow()

    def sample(self, host, outlook=None, **values):
        self.samples[host] = HostSample(**{"owner": "absent", "disk_free_mib": 9999} | values)
        report = HostReport(host, self.samples[host], None, outlook)
        self.handle(events.HostsReported([report], self.core.hosts.knows_rhythm))

    def owner(self, host, present):
        self.sample(host, owner="present" if present else "absent")
        for runner in self.on(host):
            for p in runner.live.values():
                p.frozen = "owner" if present and not p.launch.interactive else ""
                runner.report(runner.status(p))

    def on(self, host):
        return [runner for runner in self.runners.values() if runner.host == host]

    def partition(self, host):
        self.cut.add(host)
        for runner in self.on(host):
            self.break_link(runner)
        self.sample(host, owner="silent")

    def power_cut(self, host):
        self.partition(host)
        for runner in self.on(host):
            runner.live.clear()
            for id in runner.unsynced:
                runner.images.pop(id, None)

    def heal(self, host):
        self.cut.discard(host)
        self.sample(host)

    def images(self):
        return sorted(r.host for r in self.runners.values() for _ in r.images)
