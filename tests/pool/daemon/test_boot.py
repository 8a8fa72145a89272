"""Services at boot. A real cron is in test_up.py; a real systemd is in tests/vms."""

import shlex
import shutil
import subprocess

import pytest

from maxrm.pool.daemon import boot
from tests.rig import Pool, eventually


@pytest.fixture
def verify(require, tmp_path):
    require(shutil.which("systemd-analyze"), "needs systemd-analyze")

    def verify(text):
        (tmp_path / "maxrm.service").write_text(text)
        command = ["systemd-analyze", "verify", "--man=no", tmp_path / "maxrm.service"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "maxrm.service" not in done.stderr

    return verify


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """`tools(name=script)` makes these the only programs, and returns the log of their calls."""
    monkeypatch.setenv("HOME", str(tmp_path))
    log = tmp_path / "calls"

    def make(**scripts):
        monkeypatch.setenv("PATH", str(tmp_path))
        for name, script in scripts.items():
            (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{log}\n{script}\n')
            (tmp_path / name).chmod(0o755)
        return log

    return make


def test_a_crontab_that_cannot_be_read_is_never_overwritten(tools, tmp_path):
    calls = tools(crontab="echo I/O error >&2; exit 1")
    added, warning = boot.arrange("ab", str(tmp_path))
    assert added == []
    assert "will not come back by itself" in warning
    assert calls.read_text() == "crontab -l\n"


def test_the_printed_unit_is_valid_and_its_command_starts_the_pool(make_rig, verify):
    rig = make_rig("ws1")
    pool, ws1 = Pool(rig), rig["ws1"]
    unit = pool.maxrm("up", "--print-units").stdout
    assert not ws1.processes("maxrm")
    verify(unit)
    assert "User=pool\nDelegate=yes" in unit
    ws1.sh("touch /etc/cron.allow", user="root")
    assert "will not come back by itself" in pool.maxrm("up").stderr
    ws1.reboot()
    ws1.spawn(*shlex.split(unit.partition("ExecStart=")[2].partition("\n")[0]), cwd="/")
    eventually(lambda: pool.maxrm("run", "--", "true"))
