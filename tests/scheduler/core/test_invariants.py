"""The core under lost, repeated, delayed and reordered events, take-overs and clock steps."""

from contextlib import suppress
from random import Random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from maxrm.model.errors import NotFound, Refused
from maxrm.model.hosts import HostReport
from maxrm.model.pools.config import OwnerConfig, QueueConfig
from maxrm.model.spec import Interactive
from maxrm.scheduler.core.accounting.fair_share import PastUse
from maxrm.scheduler.core.events import Configured, HostsReported, LauncherRestarted, Settled
from maxrm.scheduler.core.execution import images
from maxrm.scheduler.core.placement import image_choice
from maxrm.scheduler.store.formats import decode_snapshot, encode_snapshot
from maxrm.wire.messages import orders as o
from maxrm.wire.rpc.images import DiscardImages
from maxrm.wire.rpc.requests import ChangeJobs, EditJob, MoveJob
from tests.scheduler.core.saved_work import SavedWork
from tests.scheduler.core.world import World

HOSTS = ("a", "b", "c")
KINDS = (
    {},
    {"cpus": 2},
    {"movable": False},
    {"restart": False},
    {"host": "a"},
    {"retries": 1},
    {"memory_mib": 500},
    {"checkpoint_signal": 10},
    {"tasks": (1, 2, 3), "max_running": 2},
    {"queue": "urgent", "memory_mib": 3000},
    {"queue": "spare", "memory_mib": 2000},
    {"interactive": Interactive(), "movable": True},
)


class Chaos:
    def __init__(self, random):
        queues = ("main", {}), ("urgent", {"urgent": True}), ("spare", {"best_effort": True})
        self.random, self.asked = random, {}
        self.world = World(
            {name: {} for name in HOSTS},
            lease_s=20,
            owner=OwnerConfig(grace_s=2),
            queues=tuple(QueueConfig(name=name, **more) for name, more in queues),
        )
        self.full_config = self.world.config
        SavedWork(self.world)

    def pick(self, choices):
        return self.random.choice(list(choices))

    def live_ids(self):
        submissions = self.world.core.state.submissions.values()
        return [job.id for each in submissions for job in each.jobs.values()]

    def submit(self):
        id = str(self.random.randrange(25)).encode() + b"!"
        with suppress(Refused, NotFound):
            job = self.world.queue(self.pick(["alice", "bob"]), id, **self.pick(KINDS))
            assert self.asked.setdefault(id, job) == job, "a retried submission made two jobs"

    def change(self):
        if ids := self.live_ids():
            id, action = self.pick(ids), self.pick(["cancel", "hold", "release", *["move"] * 6])
            request = ChangeJobs(action, (id,))
            if action == "move":
                request = MoveJob(id, migrate=self.random.random() < 0.8)
            with suppress(Refused):
                self.world.ask(request, "admin")

    def discard(self):
        state = self.world.core.state
        if state.imaged:
            job = self.pick(state.imaged.values())
            with suppress(Refused):
                self.world.ask(DiscardImages(job.id), state.submissions[job.number].user)

    def spoil(self):
        """A copy of an image rots, or is cleaned away."""
        if copies := [(r, id) for r in self.world.runners.values() for id in r.images]:
            runner, id = self.pick(copies)
            self.pick([runner.corrupt.add, runner.images.pop])(id)

    def edit(self):
        changes = {"cpus": 1}, {"time_limit_s": 999.0}, {"queue": "spare"}, {"host": "b"}
        if numbers := list(self.world.core.state.submissions):
            with suppress(Refused, NotFound):
                self.world.ask(EditJob(str(self.pick(numbers)), self.pick(changes)), "admin")

    def reconfigure(self, whole=False):
        """The pool file loses or regains a host and its queues."""
        world, full = self.world, self.full_config
        hosts, queues = self.pick([full.hosts, full.hosts[1:]]), self.pick([full.queues, ()])
        world.config = full if whole else replace(full, hosts=hosts, queues=queues)
        world.handle(Configured(world.config, world.core.policies))
        reports = [HostReport(name, world.samples[name], world.facts[name]) for name in HOSTS]
        world.handle(HostsReported(reports))

    def deliver(self):
        for _ in range(self.random.randrange(1, 12)):
            self.pick([*self.world.steps(), lambda: self.world.handle(Settled())])()
            self.check()

    def repeat(self):
        """An order or a report arrives twice, or a Roster comes unasked."""
        for runner in self.world.runners.values():
            box = self.pick([runner.inbox, runner.outbox])
            if box and self.random.random() < 0.5:
                box.appendleft(box[0])
            else:
                runner.roster()

    def end_a_process(self):
        world = self.world
        running = [
            (r, k)
            for r in world.runners.values()
            for k, p in r.live.items()
            if p.executes(world.now)
        ]
        if running:
            runner, key = self.pick(running)
            p = runner.live[key]
            act = self.pick(["completed", "failed", "lost", "image", "image", "claim", "write"])
            if act == "image" and p.launch.movable:
                runner.dump(p)
                runner.report(o.Checkpointed(*key, p.image, False))
            elif act == "claim":
                runner.save_and_end(key)
            elif act == "write":
                world.written_at_s[p.job] = p.launch.ran_s + p.ran_s
            elif act != "image":
                runner.end(key, act)

    def fault(self):
        world, host = self.world, self.pick(HOSTS)
        self.pick(
            [
                lambda: world.partition(host),
                lambda: world.power_cut(host),
                lambda: world.heal(host),
                lambda: world.heal(host),
                lambda: world.heal(host),
                lambda: world.heal(host),
                lambda: world.heal(host),
                lambda: host in world.cut or world.shut_down(host, self.random.random() < 0.5),
                lambda: world.full.symmetric_difference_update({host}),
                lambda: setattr(world, "flaky", self.pick([set(), {host}])),
                self.spoil,
                self.discard,
                lambda: host in world.cut or world.owner(host, self.random.random() < 0.5),
                lambda: [world.break_link(runner) for runner in world.on(host)],
                lambda: world.broken.symmetric_difference_update({"c"}),
                lambda: setattr(world, "dump_problem", self.pick(["", "", "a socket"])),
                lambda: setattr(world, "wall_offset", world.wall_offset + self.pick([-4000, 4000])),
                world.take_over,
                self.restart_launcher,
                self.reconfigure,
            ]
        )()

    def restart_launcher(self):
        for runner in self.world.runners.values():
            self.world.close(runner)
        self.world.launcher_queue.clear()
        self.world.handle(LauncherRestarted())

    def tick(self):
        self.world.tick(self.pick([0.5, 0.5, 3, 3, 25]))

    def check(self):
        world, core = self.world, self.world.core
        executing = world.executing()
        assert len(set(executing)) == len(executing), "two attempts execute at once"
        for id in world.ended.keys() & executing:
            interactive = world.processes(id)[0].launch.interactive
            assert world.ended[id].phase == "cancelled" or interactive, f"{id} runs after its end"
        assert core.runs.keys() == core.state.placed.keys()
        for host in core.hosts.rows:
            here = core.runs_on.get(host.name, {}).values()
            assert host.cpus_in_use == sum(run.cpus for run in here)
            batch = sum(run.cpus for run in here if not run.submission.spec.interactive)
            assert sum(cpus[host.row] for cpus in core.hosts.batch_cpus.values()) == batch
        for each in core.state.submissions.values():
            assert each.placed() <= (each.spec.max_running or 1)
            phases = [job.phase for job in each.jobs.values()]
            assert all(each.counts[phase] == phases.count(phase) for phase in phases)

    def calm_down(self):
        world = self.world
        world.broken, world.full, world.flaky, world.dump_problem = set(), set(), set(), ""
        self.reconfigure(whole=True)
        for host in HOSTS:
            world.heal(host)
            world.owner(host, False)
        for _ in range(400):
            world.wait(5)
            self.check()
            for id in self.live_ids():
                job = world.job(id)
                if job.phase == "held" and job.images and "its file differs" in job.reason:
                    world.ask(DiscardImages(id), world.core.state.submissions[job.number].user)
                elif job.phase == "held":
                    world.change("release", id, user="admin")
            for id in world.executing():
                if world.executing(id):
                    world.finish(id)
            if not (self.live_ids() or world.processes() or world.images()):
                return
        raise AssertionError(f"left: {self.live_ids()}, {world.processes()}, {world.images()}")


def play(random, steps=150):
    chaos = Chaos(random)
    acts = [chaos.deliver] * 8 + [chaos.tick, chaos.fault, chaos.submit, chaos.change] * 2
    acts += [chaos.end_a_process] * 2 + [chaos.fault, chaos.tick]
    acts += [chaos.repeat, chaos.edit, chaos.world.flow]
    for _ in range(steps):
        random.choice(acts)()
        chaos.check()
    live, replayed = chaos.world.core.state, chaos.world.replay()
    assert (replayed.ledger, replayed.parts) == (live.ledger, live.parts)
    assert decode_snapshot(encode_snapshot(live)).submissions == live.submissions
    chaos.calm_down()
    for id in chaos.asked.values():
        assert id in chaos.world.ended or f"{id}.1" in chaos.world.ended, f"job {id} was lost"


@settings(max_examples=150)
@given(st.integers(min_value=0))
@example(20008)  # a host's old images are overlooked while their job starts there again
@example(28629)  # two rosters are older than a copy, and the order to drop that copy is lost
@example(51765)  # an image comes too late for a restore from one that was never synced
def test_no_job_is_lost_doubled_or_left_behind_whatever_happens(seed):
    play(Random(seed))


def test_the_invariants_fail_if_the_scheduler_does_not_wait_for_the_lease(monkeypatch):
    for module in ("execution.runs", "reconciliation.reports", "leadership"):
        monkeypatch.setattr(f"maxrm.scheduler.core.{module}.extend_lease", lambda *_: None)
    with pytest.raises(AssertionError, match=r"two attempts execute at once|runs after its end"):
        for seed in range(50):
            play(Random(seed))


def _blame_every_failure_on_the_image(monkeypatch):
    for module in ("migration.restore_failures", "reconciliation.image_copies"):
        blamed = {"disk_full", "link_broken", "host_unfit"}
        monkeypatch.setattr(f"maxrm.scheduler.core.{module}.AGAINST_THE_COPY", blamed)


def _drop_the_image_for_an_unfit_host(monkeypatch):
    monkeypatch.setattr(
        images, "drop_spare_copy", lambda core, job, *_: images.keep_only(core, job, ())
    )


def _never_wait_for_an_image(monkeypatch):
    monkeypatch.setattr(image_choice, "wait_left_s", lambda *_: 0)


def _take_an_unsynced_image_for_safe(monkeypatch):
    add = images.add
    monkeypatch.setattr(images, "add", lambda *given: add(*given[:-1], "durable"))


@pytest.mark.parametrize(
    "spoil_the_core",
    [
        _blame_every_failure_on_the_image,
        _drop_the_image_for_an_unfit_host,
        _never_wait_for_an_image,
        _take_an_unsynced_image_for_safe,
    ],
)
def test_the_invariants_fail_if_the_scheduler_throws_saved_work_away(monkeypatch, spoil_the_core):
    spoil_the_core(monkeypatch)
    with pytest.raises(AssertionError, match="saved work"):
        for seed in range(500):
            play(Random(seed))


_ANY_NUMBER = st.floats() | st.just(5.0)
_JOB = st.sampled_from(["1", "2", "3", "2.7", "x", ""])
_KEY = {"job": _JOB, "attempt": st.integers(1, 3)}
_IMAGE = st.builds(
    o.Image, id=_JOB, job=_JOB, size_mib=_ANY_NUMBER, ran_s=_ANY_NUMBER, made_at=_ANY_NUMBER
)
_USE = {"ran_s": _ANY_NUMBER, "cpu_s": _ANY_NUMBER, "image": st.none() | _IMAGE}
_CHANGED = st.builds(o.AttemptChanged, **_KEY, **_USE, frozen=st.sampled_from(["", "owner"]))
_ENDED = st.builds(o.AttemptEnded, **_KEY, **_USE, ended_at=_ANY_NUMBER)
_LIES = st.one_of(
    _CHANGED,
    _ENDED,
    st.builds(o.AttemptStarted, **_KEY),
    st.builds(o.Checkpointed, **_KEY, image=_IMAGE),
    st.builds(o.CheckpointFailed, **_KEY),
    st.builds(
        o.Roster,
        live=st.tuples(_CHANGED),
        ended=st.tuples(_ENDED),
        images=st.tuples(st.tuples(_JOB, _JOB)),
    ),
)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from("ab"), _LIES), max_size=8))
def test_a_runner_that_reports_nonsense_harms_no_other_user(lies):
    world = World(owner=OwnerConfig(grace_s=1))
    honest = world.submit("bob")
    for _ in range(2):
        world.submit("alice")
    world.ask(MoveJob("2", migrate=False))
    for host, lie in lies:
        world.runner("alice", host).report(lie)
        world.wait(2)
    assert (world.executing(honest), world.outcomes(honest)) == ([honest], [None])
    assert all(0 <= cpu_s < 1e12 for cpu_s, _ in world.replay().part(PastUse).used.values())
