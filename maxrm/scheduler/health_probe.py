"""The fixed job and hosts on which a master's decisions are tried, and the check of its answer."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from maxrm.model.hosts import HostFacts, HostReport, HostSample
from maxrm.model.pools.config import HostConfig, PoolConfig
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core import events
from maxrm.scheduler.core.policy import Policy
from maxrm.scheduler.core.state.records import AttemptPlaced
from maxrm.scheduler.core.state_machine import Scheduler
from maxrm.scheduler.core.wiring import new_state
from maxrm.wire.rpc.requests import SubmitJob

JOB = JobSpec(command=("true",), folder="/", cpus=4, memory_mib=4096, os="Linux", tags=("trial",))


class _Host(NamedTuple):
    cpus: int = 8
    memory_mib: int = 16_384
    os: str = "Linux"
    tags: tuple[str, ...] = ("trial",)
    sample: HostSample = HostSample(owner="absent")
    speed: float = 4.0

    def facts(self, name: str) -> HostFacts:
        return HostFacts(
            name=name,
            os=self.os,
            cpus=self.cpus,
            memory_mib=self.memory_mib,
            speed=self.speed,
            checkpoint_problem=None,
        )


# Each unfit host is idle and fast, so it would win if its one constraint were overlooked.
_FIT = _Host(cpus=4, sample=HostSample(owner="absent", cpu_percent=25), speed=1.0)
_HOSTS = (
    _FIT,
    _Host(cpus=3),
    _Host(memory_mib=2048),
    _Host(os="SunOS"),
    _Host(tags=()),
    _Host(sample=HostSample(owner="present")),
    _Host(sample=HostSample(owner="silent")),
)


def _table(round: int) -> dict[str, _Host]:
    """The names move on with each round, so that an old answer is a wrong one."""
    return {f"trial{(round + row) % len(_HOSTS)}": host for row, host in enumerate(_HOSTS)}


def place_test_job(round: int, config: PoolConfig, policies: Mapping[str, Policy]) -> list[str]:
    """Where this process's core, with the pool's policy, starts the job. Nothing is kept."""
    table = dict(sorted(_table(round).items()))
    hosts = tuple(HostConfig(name=name, tags=host.tags) for name, host in table.items())
    config = replace(config, hosts=hosts, queues=(), groups=(), limits=(), clusters=())
    reports = [HostReport(name, host.sample, host.facts(name)) for name, host in table.items()]
    scheduler = Scheduler(new_state(), config, policies, "trial")
    happenings = (
        events.Elected(1, ""),
        events.HostsReported(reports),
        events.Asked(b"trial", "trial", SubmitJob(JOB)),
        events.Settled(),
    )
    done = [each for event in happenings for each in scheduler.handle(event, events.Now(1e6, 1e9))]
    return [each.attempt.host for each in done if isinstance(each, AttemptPlaced)]


def fault_in(round: int, chosen: list[str]) -> str:
    """What is wrong with an answer, if anything. This shares no code with placement."""
    if len(chosen) != 1:
        return f"it started the trial job {len(chosen)} times"
    host = _table(round).get(chosen[0])
    if host is None:
        return "it chose a host that does not exist"
    met = {
        "cpus": host.cpus >= JOB.cpus,
        "memory": host.memory_mib >= (JOB.memory_mib or 0),
        "os": host.os == JOB.os,
        "tag": set(host.tags) >= set(JOB.tags),
        "owner": host.sample.owner != "present",
        "down": host.sample.owner != "silent",
    }
    return next((f"its choice breaks the constraint {n!r}" for n, ok in met.items() if not ok), "")
