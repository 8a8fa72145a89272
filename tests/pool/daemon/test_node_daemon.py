import json
import os
import shutil
import signal

import psutil
import pytest

from maxrm.pool.daemon import control
from maxrm.pool.keeper import MAX_LOG_BYTES, PLAN_FILE, running_services
from tests.rig import eventually

SLEEP = "exec sleep 600"


class Kept:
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
def kept(tmp_path):
    kept = Kept(tmp_path / "state")
    yield kept
    control.stop_daemon(kept.folder)


def test_a_killed_service_is_started_again_and_stop_ends_all(kept):
    kept.plan(a=SLEEP, b="sleep 600 & wait")
    first = kept.pid("a")
    os.kill(first, signal.SIGKILL)
    helper = eventually(psutil.Process(kept.pid("b")).children)[0]
    pids = [kept.pid("a", first), kept.pid("b"), control.daemon_pid(kept.folder), helper.pid]
    kept.logs("keeper", "a died of signal 9")
    control.stop_daemon(kept.folder)
    eventually(lambda: all(map(is_gone, pids)))


def test_a_service_that_keeps_failing_is_tried_ever_less_often(kept):
    kept.plan(a="echo broken >&2; exit 3")
    kept.logs("keeper", "a exited with 3; starting it again in 0.4 s")
    assert control.last_log_line(f"{kept.folder}/a.log") == "broken"


def test_a_new_plan_restarts_only_what_changed_and_tells_the_rest(kept):
    listener = "trap 'echo told' HUP; echo ready; while :; do sleep 600 & wait; done"
    kept.plan(same=listener, changed=SLEEP, dropped=SLEEP)
    kept.logs("same", "ready")
    same, changed, dropped = map(kept.pid, ("same", "changed", "dropped"))
    kept.plan(same=listener, changed="exec sleep 601")
    kept.pid("changed", changed)
    kept.logs("same", "told")
    assert kept.pid("same") == same
    assert is_gone(changed)
    assert is_gone(dropped)


def test_a_plan_from_a_newer_release_changes_nothing(kept):
    kept.plan(a=SLEEP)
    pid = kept.pid("a")
    kept.plan(version=2)
    kept.logs("keeper", "a newer maxrm wrote it")
    assert kept.pid("a") == pid


def test_the_services_of_a_killed_keeper_never_run_twice(kept):
    kept.plan(a=SLEEP)
    stray = kept.pid("a")
    os.kill(control.daemon_pid(kept.folder), signal.SIGKILL)
    eventually(lambda: control.daemon_pid(kept.folder) is None)
    assert not is_gone(stray)
    control.start_daemon(kept.folder)
    kept.pid("a", stray)
    assert is_gone(stray)


def test_logs_stay_bounded(kept):
    kept.plan(a=f"head -c {3 * MAX_LOG_BYTES} /dev/zero; echo end; {SLEEP}")
    keeper, log = control.daemon_pid(kept.folder), kept.path / "a.log"
    eventually(lambda: psutil.Process(kept.pid("a")).name() == "sleep")
    control.reload_daemon(keeper)  # any signal starts a round
    eventually(lambda: log.stat().st_size <= MAX_LOG_BYTES)
    eventually(lambda: (kept.path / "a.old.log").stat().st_size > 0, ignoring=(OSError,))
    assert (kept.path / "a.old.log").stat().st_size <= 2 * MAX_LOG_BYTES


def test_a_keeper_whose_folder_is_deleted_ends(kept):
    kept.plan(a=SLEEP)
    pids = [control.daemon_pid(kept.folder), kept.pid("a")]
    shutil.rmtree(kept.path)
    os.kill(pids[1], signal.SIGTERM)
    eventually(lambda: all(map(is_gone, pids)))
