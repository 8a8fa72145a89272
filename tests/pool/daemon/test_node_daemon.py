import json
import os
import shutil
import signal
import subprocess

import psutil
import pytest

from maxrm.pool.daemon import control
from maxrm.pool.daemon.node_daemon import MAX_LOG_BYTES, PLAN_FILE, running_services
from tests.rig import eventually

SLEEP = "exec sleep 600"


class DaemonFolder:
    def __init__(self, folder):
        self.path, self.folder = folder, str(folder)
        folder.mkdir()

    def plan(self, version=1, **scripts):
        services = {
            name: {
                "command": ["sh", "-c", script],
                "reloads": "HUP" in script,
                "log": f"{self.folder}/{name}.log",
            }
            for name, script in scripts.items()
        }
        (self.path / PLAN_FILE).write_text(json.dumps({"version": version, "services": services}))
        if pid := control.daemon_pid(self.folder):
            control.reload_daemon(pid)
        else:
            control.start_daemon(self.folder)

    def pid(self, name, other_than=None):
        def found():
            pid = running_services(self.folder).get(name)
            return pid != other_than and pid

        return eventually(found, f"{name} to run")

    def logs(self, name, text):
        return eventually(
            lambda: text in (self.path / f"{name}.log").read_text(), text, ignoring=(OSError,)
        )


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def daemon(tmp_path):
    daemon = DaemonFolder(tmp_path / "state")
    yield daemon
    control.stop_daemon(daemon.folder)


def test_a_killed_service_is_started_again_and_stop_ends_all(daemon):
    daemon.plan(a=SLEEP, b="sleep 600 & wait")
    first = daemon.pid("a")
    os.kill(first, signal.SIGKILL)
    helper = eventually(psutil.Process(daemon.pid("b")).children)[0]
    pids = [daemon.pid("a", first), daemon.pid("b"), control.daemon_pid(daemon.folder), helper.pid]
    daemon.logs("keeper", "a died of signal 9")
    control.stop_daemon(daemon.folder)
    eventually(lambda: all(map(is_gone, pids)))


def test_a_service_that_keeps_failing_is_tried_ever_less_often(daemon):
    daemon.plan(a="echo broken >&2; exit 3")
    daemon.logs("keeper", "a exited with 3; starting it again in 0.4 s")
    assert control.last_log_line(f"{daemon.folder}/a.log") == "broken"


def test_a_new_plan_restarts_only_what_changed_and_tells_the_rest(daemon):
    listener = "trap 'echo told' HUP; echo ready; while :; do sleep 600 & wait; done"
    daemon.plan(same=listener, changed=SLEEP, dropped=SLEEP)
    daemon.logs("same", "ready")
    same, changed, dropped = map(daemon.pid, ("same", "changed", "dropped"))
    daemon.plan(same=listener, changed="exec sleep 601")
    daemon.pid("changed", changed)
    daemon.logs("same", "told")
    assert daemon.pid("same") == same
    assert is_gone(changed)
    assert is_gone(dropped)


def test_a_plan_from_a_newer_release_changes_nothing(daemon):
    daemon.plan(a=SLEEP)
    pid = daemon.pid("a")
    daemon.plan(version=2)
    daemon.logs("keeper", "a newer maxrm wrote it")
    assert daemon.pid("a") == pid


def test_the_services_of_a_killed_daemon_never_run_twice(daemon):
    daemon.plan(a=SLEEP)
    orphan = daemon.pid("a")
    os.kill(control.daemon_pid(daemon.folder), signal.SIGKILL)
    eventually(lambda: control.daemon_pid(daemon.folder) is None)
    assert not is_gone(orphan)
    control.start_daemon(daemon.folder)
    daemon.pid("a", orphan)
    assert is_gone(orphan)


def test_logs_stay_bounded(daemon):
    daemon.plan(a=f"head -c {3 * MAX_LOG_BYTES} /dev/zero; echo end; {SLEEP}")
    pid, log = control.daemon_pid(daemon.folder), daemon.path / "a.log"
    eventually(lambda: psutil.Process(daemon.pid("a")).name() == "sleep")
    control.reload_daemon(pid)  # any signal starts a round
    eventually(lambda: log.stat().st_size <= MAX_LOG_BYTES)
    eventually(lambda: (daemon.path / "a.old.log").stat().st_size > 0, ignoring=(OSError,))
    assert (daemon.path / "a.old.log").stat().st_size <= 2 * MAX_LOG_BYTES


def test_a_daemon_whose_folder_is_deleted_ends(daemon):
    daemon.plan(a=SLEEP)
    pids = [control.daemon_pid(daemon.folder), daemon.pid("a")]
    shutil.rmtree(daemon.path)
    os.kill(pids[1], signal.SIGTERM)
    eventually(lambda: all(map(is_gone, pids)))


def test_a_daemon_whose_output_is_discarded_as_by_cron_still_logs(daemon):
    daemon.plan(a=SLEEP)
    control.stop_daemon(daemon.folder)
    (daemon.path / "keeper.log").unlink()
    command = control.module_command("maxrm.pool.keeper", daemon.folder)
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    daemon.logs("keeper", f"started a as process {daemon.pid('a')}")
