import contextlib

import pytest

from tests.monitor_slave.harness import MonitoredHost


@pytest.fixture
def make_station(make_rig):
    """`make_station(idle_s=, cpu_percent=, **host_config)` monitors a new host, or `on`."""
    with contextlib.ExitStack() as stack:

        def make(on=None, **options):
            return stack.enter_context(MonitoredHost.alone(on or make_rig("ws1")["ws1"], **options))

        yield make
