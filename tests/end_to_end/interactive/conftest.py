import pytest

from tests.end_to_end.interactive.lab import start_lab


@pytest.fixture(scope="module")
def running_lab(make_module_rig):
    return start_lab(make_module_rig("ws1", "ws2", "ws3"))


@pytest.fixture
def lab(running_lab):
    yield running_lab
    if left := [job["id"] for job in running_lab.json("jobs")]:
        running_lab.maxrm("cancel", *left, check=False)
        running_lab.maxrm("wait", *left, check=False)
