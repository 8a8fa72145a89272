import contextlib

import pytest

from tests.monitor_slave.harness import MonitoredHost


@pytest.fixture
def monitor_host(make_rig):
    """`monitor_host(idle_s=, cpu_percent=, **host_config)` monitors a new host, or `on`."""
    with contextlib.ExitStack() as stack:

        def make(on=None, **options):
            return stack.enter_context(MonitoredHost.alone(on or make_rig("ws1")["ws1"], **options))

        yield make
