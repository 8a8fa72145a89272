"""A pool in memory around the real core: hosts that obey its orders, over links that break."""

import itertools
from collections import deque
from dataclasses import dataclass, field

from maxrm.model.cpus import CpuNeeds
from maxrm.model.errors import MaxrmError
from maxrm.model.hosts import HostFacts, HostReport, HostSample
from maxrm.model.jobs import Submitted
from maxrm.model.pools.config import HostConfig, PoolConfig
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core import events
from maxrm.scheduler.core.state.records import Record
from maxrm.scheduler.core.state_machine import Scheduler
from maxrm.scheduler.core.wiring import new_state
from maxrm.scheduler.policies import load_policies
from maxrm.scheduler.store.formats import decode_entry, encode_entry
from maxrm.wire.messages import orders as o
from maxrm.wire.messages.launcher import (
    Connect,
    CopyImage,
    Deliver,
    ImageCopied,
    LinkDown,
    Reported,
)
from maxrm.wire.rpc.requests import ChangeJobs, SubmitJob
from maxrm.wire.transport.codec import decode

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
    cpu: CpuNeeds | None = None

    def executes(self, now):
        expired = self.launch.leased and now > self.leased_until
        return not (self.paused or self.frozen or expired)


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
    corrupt: set = field(default_factory=set)
    inbox: deque = field(default_factory=deque)
    outbox: deque = field(default_factory=deque)
    roster_at: float = 0.0
    renewal: tuple = (0, 0)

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
        self.report(o.Roster(self.world.now, live, tuple(self.ended.values()), held, self.renewal))

    def end(self, key, outcome, **more):
        p = self.live.pop(key, None)
        usage = {"ran_s": p.ran_s, "cpu_s": p.ran_s, "image": p.image} if p else {}
        self.ended[key] = o.AttemptEnded(*key, outcome, **usage, **more)
        self.report(self.ended[key])

    def save_and_end(self, key):
        """As for a claim or a shutdown."""
        p = self.live[key]
        saves = p.launch.movable and not p.launch.interactive and self.host not in self.world.full
        if saves:
            self.dump(p)
        self.end(key, "checkpointed" if saves else "evicted")

    def dump(self, p, sync=True):
        id, ran_s = f"image{next(self.world.ids)}", p.launch.ran_s + p.ran_s
        made = {"size_mib": self.world.image_mib, "made_at": self.world.wall}
        made["connections"] = self.world.connections
        p.image = self.images[id] = o.Image(id=id, job=p.job, ran_s=ran_s, cpu=p.cpu, **made)
        self.world.made[id] = p.image, self.host
        self.world.synced |= {(id, self.host)} if sync else set()
        self.unsynced |= set() if sync else {id}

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
            case o.CheckpointAttempt() if p and self.host in self.world.full:
                self.report(o.CheckpointFailed(*key, "no room", "disk_full"))
            case o.CheckpointAttempt() if p:
                p.paused |= order.pause
                self.dump(p, sync=not order.in_transit)
                self.report(o.Checkpointed(*key, p.image, p.paused))
            case o.ForgetAttempt():
                self.ended.pop(key, None)
            case o.DropImages():
                self.images = {id: i for id, i in self.images.items() if id not in order.ids}
                self.corrupt -= set(order.ids)
            case o.Renew():
                self.renewal = order.serial
                for job, number, paused in order.attempts:
                    if p := self.live.get((job, number)):
                        p.leased_until, p.paused = order.clock + order.lease_s, paused

    def spoilt(self, image):
        """The kind of failure that reading this copy meets, if any."""
        if image.id not in self.images:
            return "image_missing"
        return "image_corrupt" if image.id in self.corrupt else None

    def start(self, key, order):
        image, world = order.image, self.world
        if image and (kind := self.spoilt(image)):
            world.condemned.add((image.id, self.host))
            self.end(key, "restore_failed", detail="it is spoilt", kind=kind)
        elif image and self.host in world.broken:
            self.end(key, "restore_failed", detail="another libc", kind="host_unfit")
        elif image and image.ran_s < world.written_at_s.get(order.job, 0):
            world.outdated.add(image.id)
            self.end(key, "restore_failed", detail="its file differs", kind="file_changed")
        elif self.host in self.world.broken:
            self.end(key, "not_started", exit_code=127, detail="no such program")
        else:
            p = Process(*key, order.launch, order.clock + order.lease_s, order.paused)
            self.live[key], p.mobility = p, self.world.mobility if p.launch.movable else None
            flags = world.facts[self.host].cpu_flags if self.host in world.facts else ()
            needs = image.cpu.after_running_on(flags) if image and image.cpu else CpuNeeds(flags)
            p.cpu = CpuNeeds(needs.flags, order.launch.cpu_baseline)
            cut = order.image.connections if order.image else ()
            p.remarks = tuple(f"its connection to {peer} was cut" for peer in cut)
            world.written_at_s.pop(order.job, None)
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
        self.journal, self.replies, self.runners, self.launcher_queue = [], {}, {}, deque()
        self.starts, self.ended = [], {}
        self.cut, self.broken, self.dump_problem = set(), set(), ""
        self.full, self.flaky = set(), set()  # hosts with no room, and hosts whose copies break off
        self.written_at_s = {}  # by job, the run time at which it last wrote to a file of its own
        self.made = {}  # by id, each image and its host
        self.synced = set()  # each image and host where it has been on the disk
        self.condemned, self.outdated = set(), set()  # what was found against copies and images
        self.watchers = []  # called with each event, once the core has handled it
        self.mobility = o.Mobility()  # what the next roster says of a job that starts
        self.connections, self.image_mib = (), 1  # of the images that are made
        self.take_over()
        self.flow()

    @property
    def core(self):
        return self.scheduler.core

    @property
    def wall(self):
        return self.now + self.wall_offset

    def replay(self):
        state = new_state()
        for entry in self.journal:
            for record in decode_entry(entry):
                record.apply(state)
        return state

    def take_over(self):
        """Another scheduler leads, with nothing but the journal."""
        for runner in self.runners.values():
            self.close(runner)
        self.launcher_queue.clear()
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
                self.launcher_queue.append(each)
            elif isinstance(each, Deliver) and (runner := self.runner(each.user, each.host)).open:
                runner.inbox.append(each.order)
        for watcher in self.watchers:
            watcher(event, instructions)

    def runner(self, user, host):
        if (user, host) not in self.runners:
            self.runners[user, host] = Runner(self, user, host)
        return self.runners[user, host]

    def close(self, runner):
        runner.open = False
        runner.inbox.clear()
        runner.outbox.clear()

    def break_link(self, runner):
        if runner.open:
            self.close(runner)
            runner.outbox.append(LinkDown(runner.user, runner.host, "it broke"))

    def run_launcher(self):
        request = self.launcher_queue.popleft()
        if isinstance(request, Connect):
            runner = self.runner(request.user, request.host)
            if request.host in self.cut:
                runner.outbox.append(LinkDown(request.user, request.host, "no route"))
            else:
                runner.open = True
                runner.roster()
            return
        image, target = request.image, self.runner(request.user, request.target)
        if {request.source, request.target} & (self.cut | self.flaky):
            failure = "no route", "link_broken"
        elif kind := self.runner(request.user, request.source).spoilt(image):
            self.condemned.add((image.id, request.source))
            failure = "it is spoilt", kind
        elif request.target in self.full:
            failure = "no room", "disk_full"
        else:
            failure = ()
            is_synced = not target.spoilt(image) and image.id not in target.unsynced
            target.images[image.id] = image
            target.corrupt.discard(image.id)
            self.synced |= {(image.id, request.target)} if request.sync else set()
            (target.unsynced.discard if request.sync or is_synced else target.unsynced.add)(
                image.id
            )
        self.handle(ImageCopied(image, request.source, request.target, *failure))

    def steps(self):
        """Everything that could happen next."""
        found = [self.run_launcher] if self.launcher_queue else []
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

    def write_to_a_file(self, id):
        """No image that was made before this can be restored."""
        runner, key = self.holder(id)
        self.written_at_s[id] = runner.live[key].launch.ran_s + runner.live[key].ran_s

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

    def shut_down(self, host, heard=True):
        """The host saves its jobs and goes. Unless it is `heard`, its link has gone first."""
        for runner in self.on(host):
            if not heard:
                self.break_link(runner)
            for key in list(runner.live):
                runner.save_and_end(key)
            runner.unsynced.clear()
        self.cut.add(host)
        self.sample(host, owner="asleep")
        for runner in self.on(host):
            while runner.outbox:
                self.handle(runner.outbox.popleft())
            self.break_link(runner)

    def heal(self, host):
        self.cut.discard(host)
        self.sample(host)

    def images(self):
        return sorted(r.host for r in self.runners.values() for _ in r.images)
