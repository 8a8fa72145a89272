import pytest

from tests.runner.harness import RunnerHarness, ScriptedSlave


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    """A runner on this machine, for a whole file of tests."""
    with RunnerHarness(tmp_path_factory.mktemp("station")) as station:
        yield station


@pytest.fixture
def own_station(tmp_path):
    """A runner that a test may harm."""
    with RunnerHarness(tmp_path) as station:
        yield station


@pytest.fixture
def slave(station):
    with ScriptedSlave(station.pool_id) as slave:
        yield slave


@pytest.fixture(scope="module")
def host(make_module_rig):
    return make_module_rig("ws1")["ws1"]


@pytest.fixture(scope="module")
def alice(host):
    """The runner of an unprivileged user."""
    with RunnerHarness.on(host, "alice") as station:
        yield station
