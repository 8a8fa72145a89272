import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from maxrm.system.linux.cgroups import Cgroup, CgroupParents, find_parents
from tests.rig import eventually


def test_a_kill_for_the_whole_hosts_shortage_is_not_blamed_on_the_job(tmp_path):
    """tests/vms has the kill at the job's own limit. This one would endanger its host."""
    group = Cgroup(CgroupParents(memory=str(tmp_path)), 255)
    group.limit_memory(3)
    (tmp_path / "maxrm-ff/memory.events").write_text("oom 0\noom_kill 1\n")
    assert not group.ran_out_of_memory()


def test_a_frozen_group_is_left_stopped_by_a_signal_and_not_by_the_freezer():
    home = find_parents().freezer
    if home is None:
        pytest.skip("no version 2 control group may be made here")
    group = Cgroup(CgroupParents(freezer=home), os.getpid())
    events = Path(home, f"maxrm-{os.getpid():x}", "cgroup.events")
    group.make_freezer()
    with subprocess.Popen(["sleep", "600"]) as process:
        try:
            group.add_process(process.pid)
            with group.frozen():
                eventually(lambda: "frozen 1" in events.read_text())
                process.send_signal(signal.SIGSTOP)
            eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
            assert "frozen 0" in events.read_text()
        finally:
            process.kill()
    group.remove()
    assert not events.exists()
