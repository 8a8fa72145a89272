"""The test by which a spare checks that the master still makes sound decisions.

The master places a fixed job on a fixed set of imaginary hosts, of which only one can take it. The
spare checks the choice. `spare/health_check.py` runs this test every second.
"""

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


class _TestHost(NamedTuple):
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
_FIT = _TestHost(cpus=4, sample=HostSample(owner="absent", cpu_percent=25), speed=1.0)
_HOSTS = (
    _FIT,
    _TestHost(cpus=3),
    _TestHost(memory_mib=2048),
    _TestHost(os="SunOS"),
    _TestHost(tags=()),
    _TestHost(sample=HostSample(owner="present")),
    _TestHost(sample=HostSample(owner="silent")),
)


def _table(round: int) -> dict[str, _TestHost]:
    """The hosts by name. The names rotate with each round, so that a stale answer is wrong.

    The master sends a name to the spare, so all releases must use the same ones.
    """
    return {f"trial{(round + row) % len(_HOSTS)}": host for row, host in enumerate(_HOSTS)}


def place_test_job(round: int, config: PoolConfig, policies: Mapping[str, Policy]) -> list[str]:
    """The hosts on which a new core, with the pool's policy, starts the job. Nothing is stored."""
    table = dict(sorted(_table(round).items()))
    hosts = tuple(HostConfig(name=name, tags=host.tags) for name, host in table.items())
    config = replace(config, hosts=hosts, queues=(), groups=(), limits=(), clusters=())
    reports = [HostReport(name, host.sample, host.facts(name)) for name, host in table.items()]
    scheduler = Scheduler(new_state(), config, policies, "trial")
    sequence = (
        events.Elected(1, ""),
        events.HostsReported(reports),
        events.Asked(b"trial", "trial", SubmitJob(JOB)),
        events.Settled(),
    )
    done = [each for event in sequence for each in scheduler.handle(event, events.Now(1e6, 1e9))]
    return [each.attempt.host for each in done if isinstance(each, AttemptPlaced)]


def find_fault(round: int, chosen: list[str]) -> str:
    """What is wrong with an answer, if anything. This shares no code with placement."""
    if len(chosen) != 1:
        return f"it started the test job {len(chosen)} times"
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
