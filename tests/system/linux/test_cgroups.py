import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from maxrm.system.linux.cgroups import Cgroup, CgroupParents, find_parents
from tests.rig import eventually


def test_the_topmost_group_with_controllers_to_give_is_chosen(tmp_path):
    top = tmp_path / "fs/user@1000.service"
    for folder, offered in [(top, "memory pids"), (top / "app.slice", "cpu memory")]:
        folder.mkdir(parents=True)
        (folder / "cgroup.procs").touch()
        (folder / "cgroup.subtree_control").write_text(offered)
    (tmp_path / "mounts").write_text(f"cgroup2 {tmp_path}/fs cgroup2 rw 0 0\n")
    (tmp_path / "cgroup").write_text("0::/user@1000.service/app.slice/term.scope\n")
    assert find_parents(str(tmp_path)) == CgroupParents(cpu=None, memory=str(top), freezer=str(top))


@pytest.mark.parametrize(
    ("events", "own"), [("oom 1\noom_kill 2\n", True), ("oom 0\noom_kill 1\n", False)]
)
def test_only_a_kill_at_the_jobs_own_limit_is_blamed_on_the_job(tmp_path, events, own):
    group = Cgroup(CgroupParents(memory=str(tmp_path)), 255)
    group.limit_memory(3)
    assert (tmp_path / "maxrm-ff/memory.max").read_text() == "3145728"
    (tmp_path / "maxrm-ff/memory.events").write_text(events)
    assert group.ran_out_of_memory() == own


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
