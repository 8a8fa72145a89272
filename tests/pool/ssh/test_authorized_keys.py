import subprocess
import sys

import pytest

from maxrm.model.errors import InvalidInput
from maxrm.pool.ssh.authorized_keys import forced_line, set_lines

KEY = "ssh-ed25519 AAAAC3Nz"


@pytest.fixture
def keys(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".ssh/authorized_keys"


def line(pool_id, pythons=("/bin/python",)):
    return forced_line(KEY, "jobs", pythons, pool_id, None)


def test_only_the_pools_own_lines_come_and_go(keys, tmp_path):
    theirs = b"# caf\xe9\r\nssh-rsa AAAA olga@desk"
    keys.parent.mkdir()
    (tmp_path / "dotfile").write_bytes(theirs)
    keys.symlink_to(tmp_path / "dotfile")
    assert set_lines("aa", [line("aa")])
    assert set_lines("bb", [line("bb")])
    assert not set_lines("aa", [line("aa")])
    assert set_lines("aa", [])
    assert keys.read_bytes() == theirs + b"\n" + line("bb").encode() + b"\n"
    assert keys.is_symlink()


def test_a_file_that_only_the_pool_needed_is_private_and_goes_again(keys):
    set_lines("aa", [line("aa")])
    assert (keys.stat().st_mode & 0o777, keys.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    set_lines("aa", [])
    assert not keys.exists()


def test_a_shared_line_finds_the_python_that_this_host_has():
    command = line("aa", ["/no such/python", sys.executable]).split('command="')[1]
    command = command.rpartition('" ssh-')[0].replace('\\"', '"').replace(" aa;", " --help;")
    assert "usage: python -m maxrm.runner" in subprocess.getoutput(command)


@pytest.mark.parametrize(
    "fields",
    [
        {"key": f"{KEY}\n{KEY}"},
        {"pythons": ["/bin/python\nssh-ed25519 AAAA"]},
        {"root": '/tmp/\\" x'},
        {"pool_id": "a\nb"},
    ],
)
def test_nothing_that_a_pool_sends_can_break_out_of_its_line(fields):
    sound = {"key": KEY, "pythons": ["/bin/python"], "pool_id": "aa", "root": None}
    with pytest.raises(InvalidInput):
        forced_line(purpose="jobs", **sound | fields)
