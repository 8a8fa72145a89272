import pytest

from tests.rig import Pool


@pytest.fixture(scope="module")
def pool(make_module_rig):
    """A running pool of ws1 (the scheduler), ws2 and ws3, for a whole file of tests."""
    return Pool(make_module_rig("ws1", "ws2", "ws3")).up()
