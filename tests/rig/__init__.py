"""Real hosts and pools for tests and benchmarks, all on this machine. See docs/developing.md."""

from tests.rig.embedded import Embedded
from tests.rig.host import Host
from tests.rig.network import USERS, Rig, why_no_rig
from tests.rig.polling import eventually
from tests.rig.pool import Pool

__all__ = ["USERS", "Embedded", "Host", "Pool", "Rig", "eventually", "why_no_rig"]
