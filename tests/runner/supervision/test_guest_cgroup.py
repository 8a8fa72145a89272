import os
from pathlib import Path

import pytest

from maxrm.system.linux.cgroups import find_parents
from tests.rig import eventually


def test_a_guest_is_in_an_idle_group_that_goes_with_it(runner, slave):
    home = find_parents().cpu
    if home is None:
        pytest.skip("no control group with the CPU controller may be made here")
    job = runner.shell("echo up; exec sleep 600", guest=True)
    (process,) = runner.wait_for_processes(1)
    groups = Path(f"/proc/{process.pid}/cgroup")
    expected = len({home, find_parents().freezer} - {None})
    eventually(lambda: groups.read_text().count("/maxrm-") == expected, "it to be moved")
    lines = groups.read_text().split()
    (name,) = {os.path.basename(line) for line in lines if "/maxrm-" in line}
    assert Path(home, name, "cpu.idle").read_text() == "1\n"
    if freezer := find_parents().freezer:
        assert Path(freezer, name, "cgroup.procs").read_text() == f"{process.pid}\n"
    process.parent().kill()
    runner.ended(job)
    eventually(lambda: not Path(home, name).exists())
