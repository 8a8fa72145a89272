"""One simulation: feeds the core its events in the order of their times, and scores the result."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from maxrm.formats.trace import Trace
from maxrm.model.errors import InvalidInput, MaxrmError
from maxrm.model.hosts import Gpu, HostFacts, HostReport
from maxrm.model.pools.config import HostConfig, OwnerConfig, PoolConfig
from maxrm.model.pools.simulation import (
    GuestMode,
    LoggedJob,
    OwnerEffects,
    SimulationResult,
    Workload,
)
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core import events
from maxrm.scheduler.core.state_machine import Scheduler
from maxrm.scheduler.core.wiring import new_state
from maxrm.scheduler.policies import load_policies
from maxrm.simulate.hosts import SimulatedHosts
from maxrm.simulate.owners import AWAY, SimulatedOwners
from maxrm.wire.messages.launcher import Connect, CopyImage, Deliver
from maxrm.wire.rpc.requests import SubmitJob

_FOR_HOSTS = (Connect, Deliver, CopyImage)
_SETTLED, _TICKED = events.Settled(), events.Ticked()
_SHORTEST_S = 10.0  # for the bounded slowdown


@dataclass(frozen=True, kw_only=True)
class Workstations:
    """The hosts of a simulation with owners: one for each column of the presence trace."""

    trace: Trace
    guests: GuestMode
    idle_s: float
    grace_s: float
    prediction: bool
    nodes: int = 1  # how many of them each job takes


class Simulation:
    def __init__(
        self, workload: Workload, cpus: int, policy: str, workstations: Workstations | None
    ) -> None:
        self._jobs = [job for job in workload.jobs if job.cpus <= cpus]
        if not self._jobs:
            raise InvalidInput(f"every job is wider than {cpus} CPUs; raise --cpus", "cpus")
        self._skipped = workload.skipped + len(workload.jobs) - len(self._jobs)
        self._cpus, self._policy, self._workstations = cpus, policy, workstations
        self._names = workstations.trace.hosts if workstations else ("machine",)
        self._hosts = SimulatedHosts(lambda id: self._jobs[int(id) - 1])
        self._start = self._hosts.now = workstations.trace.times[0] if workstations else 0.0
        self._offset_s = self._start - self._jobs[0].submitted_s
        self._kills = workstations is not None and workstations.guests == "killed"
        self._nodes = workstations.nodes if workstations else 1
        self._owners: SimulatedOwners | None = None
        if workstations:
            self._owners = SimulatedOwners(
                workstations.trace,
                self._hosts,
                workstations.idle_s,
                workstations.grace_s,
                self._kills,
                workstations.prediction,
            )
        config = PoolConfig(
            name="simulation",
            hosts=tuple(HostConfig(name=name, dedicated=not workstations) for name in self._names),
            schedulers=self._names[:1],
            owner=OwnerConfig(grace_s=workstations.grace_s) if workstations else OwnerConfig(),
            lease_s=1e12,
            policy=policy,
        )
        self._scheduler = Scheduler(new_state(), config, load_policies(config), "")

    def run(self, progress: Callable[[float], None]) -> SimulationResult:
        hosts, owners, jobs, submitted = self._hosts, self._owners, self._jobs, 0
        state = self._scheduler.core.state
        self._begin()
        while (submitted < len(jobs) or state.submissions) and not (owners and owners.is_over):
            due_at = (
                jobs[submitted].submitted_s + self._offset_s if submitted < len(jobs) else math.inf
            )
            now = min(due_at, hosts.next_end(), owners.next_change() if owners else math.inf)
            if now == math.inf:
                raise InvalidInput(f"policy {self._policy} leaves jobs waiting on an idle machine")
            hosts.advance(now)
            while submitted < len(jobs) and jobs[submitted].submitted_s + self._offset_s <= now:
                self._submit(submitted, jobs[submitted])
                submitted += 1
                if submitted % 200 == 0:
                    progress(submitted / len(jobs))
            if owners:
                reports = owners.advance(now, jobs_wait=bool(state.waiting))
                self._handle(events.HostsReported(reports, owners.knows_rhythm))
            self._settle()
        return self._score()

    def _begin(self) -> None:
        gpus = (Gpu("", 0),) * self._cpus if self._kills else ()
        self._handle(events.Elected(1))
        for name in self._names:
            facts = HostFacts(name=name, cpus=self._cpus, gpus=gpus, checkpoint_problem=None)
            self._handle(events.HostsReported([HostReport(name, AWAY, facts)]))

    def _submit(self, index: int, job: LoggedJob) -> None:
        spec = JobSpec(
            command=job.command,
            folder="/",
            cpus=job.cpus,
            nodes=self._nodes if self._nodes > 1 else None,
            gpus=int(self._kills),  # the kind of job that a host stops for its owner
            time_limit_s=job.time_limit_s,
            movable=self._workstations is not None and self._workstations.guests == "movable",
        )
        self._handle(events.Asked(str(index).encode(), job.user, SubmitJob(spec)))

    def _settle(self) -> None:
        messages, core = self._hosts.messages, self._scheduler.core
        ticked = self._owners is None
        while messages or core.dirty or not ticked:
            if messages:
                self._handle(messages.popleft())
            elif ticked:
                self._handle(_SETTLED)
            else:
                self._handle(_TICKED)
                ticked = True
        for outbox in (core.state.finished, core.state.touched, core.state.new_blobs):
            outbox.clear()

    def _handle(self, event: object) -> None:
        now = self._hosts.now
        for instruction in self._scheduler.handle(event, events.Now(now, now)):
            if isinstance(instruction, _FOR_HOSTS):
                self._hosts.execute(instruction)
            elif isinstance(instruction, events.Reply) and isinstance(
                instruction.answer, MaxrmError
            ):
                raise instruction.answer

    def _score(self) -> SimulationResult:
        totals, owners = self._hosts.totals, self._owners
        done = [(self._jobs[int(id) - 1], at) for id, at in totals.ended_at.items()]
        if not done:
            raise InvalidInput("the presence trace ends before any job does; use a longer one")
        waits_s = [max(at - self._offset_s - job.submitted_s - job.run_s, 0) for job, at in done]
        slowdowns = [
            max((wait_s + job.run_s) / max(job.run_s, _SHORTEST_S), 1)
            for wait_s, (job, _) in zip(waits_s, done, strict=True)
        ]
        useful = self._nodes * sum(job.run_s * job.cpus for job, _ in done)
        capacity = self._cpus * len(self._names) * (self._hosts.now - self._start)
        return SimulationResult(
            policy=self._policy,
            cpus=self._cpus,
            jobs=len(done),
            skipped=self._skipped,
            unfinished=len(self._jobs) - len(done),
            mean_wait_s=sum(waits_s) / len(done),
            max_wait_s=max(waits_s),
            mean_bounded_slowdown=sum(slowdowns) / len(done),
            utilisation=useful / capacity if capacity else 0.0,
            owners=None
            if owners is None
            else OwnerEffects(
                useful_work_h=useful / 3600,
                lost_work_h=totals.lost / 3600,
                frozen_h=totals.frozen / 3600,
                disturbed_owners=owners.disturbed,
                owner_returns=owners.returns,
                moves=totals.restores,
            ),
        )
