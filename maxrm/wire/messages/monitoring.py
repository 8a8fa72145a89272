"""Messages between a monitor master and its slaves, its schedulers and its peers."""

from msgspec import Struct

from maxrm.model.forecast import HostForecast, Outlook
from maxrm.model.hosts import HostFacts, HostSample
from maxrm.model.pools.deployment import MONITOR_PORT, Deployment

VERSION = 1
REPORT_S = 5.0  # a slave reports at least this often
SILENT_S = 15.0


class _Message(Struct, frozen=True, tag=True, kw_only=True, gc=False):
    version: int = VERSION


class Report(_Message, frozen=True):
    """From a slave, whose key says which host it is. `number` grows within one `run`."""

    run: int
    number: int
    sample: HostSample
    facts: HostFacts | None = None  # when they change, or are wanted
    clock: float | None = None  # asks for an Echo


class Echo(_Message, frozen=True):
    clock: float


class WantFacts(_Message, frozen=True):
    pass


class Follow(_Message, frozen=True):
    """From a scheduler, every second. A new follower gets the whole state, then the changes."""


class HostEntry(Struct, frozen=True, array_like=True, gc=False):
    """A host's newest report, received `age_s` ago. None means unchanged."""

    host: str
    run: int
    number: int
    age_s: float
    sample: HostSample
    facts: HostFacts | None
    outlook: Outlook | None


class Entries(_Message, frozen=True):
    entries: list[HostEntry]


class Pulse(_Message, frozen=True):
    """Answers Follow."""

    hosts: int
    quiet_start_at: float | None


class AskForecast(_Message, frozen=True):
    id: int
    host: str


class Forecast(_Message, frozen=True):
    id: int
    forecast: HostForecast | None


class AskCurves(_Message, frozen=True):
    """From a master of the same OS class that has no load curves yet."""


class CurvesPart(_Message, frozen=True):
    data: bytes
    last: bool


ToSlave = Echo | WantFacts
FromService = Follow | AskForecast | AskCurves
ToFollower = Entries | Pulse | Forecast


def endpoint(deployment: Deployment, os_class: str, host: str | None) -> str:
    """Where the class's master on a scheduler host listens, or binds if `host` is None."""
    offset = MONITOR_PORT + deployment.os_classes.index(os_class)
    return deployment.address.endpoint(host, offset)
