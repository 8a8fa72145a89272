"""These tests run only under scripts/test-vms, which builds the machines' disks."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.vms.machines import Lab

IMAGES = os.environ.get("MAXRM_VM_IMAGES")
collect_ignore_glob = [] if IMAGES else ["test_*.py"]


@pytest.fixture(scope="session")
def running_lab():
    with tempfile.TemporaryDirectory(prefix="vms-") as folder:
        lab = Lab(IMAGES, Path(folder))
        try:
            lab.start()
            yield lab
        finally:
            lab.stop()


@pytest.fixture
def lab(running_lab):
    """The one pool of the whole run. The jobs that a test leaves are cancelled."""
    yield running_lab
    if left := [job["id"] for job in running_lab.json("jobs")]:
        running_lab.maxrm("cancel", *left)
        running_lab.maxrm("wait", *left, check=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (lab := item.funcargs.get("running_lab")):
        for machine in lab.machines:
            report.sections.extend(machine.logs().items())
    return report
