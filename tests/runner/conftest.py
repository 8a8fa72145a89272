import pytest

from tests.runner.harness import RunnerHarness, ScriptedSlave


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    """A runner on this machine, for a whole file of tests."""
    with RunnerHarness(tmp_path_factory.mktemp("runner")) as runner:
        yield runner


@pytest.fixture
def own_runner(tmp_path):
    """A runner that a test may harm."""
    with RunnerHarness(tmp_path) as runner:
        yield runner


@pytest.fixture
def slave(runner):
    with ScriptedSlave(runner.pool_id) as slave:
        yield slave


@pytest.fixture(scope="module")
def host(make_module_rig):
    return make_module_rig("ws1")["ws1"]


@pytest.fixture(scope="module")
def alice(host):
    """The runner of an unprivileged user."""
    with RunnerHarness.on(host, "alice") as runner:
        yield runner
