import fcntl
import os

import pytest

from maxrm.model.errors import InvalidInput, Refused
from maxrm.system.linux.tmpfiles import protect_from_tmpfiles
from maxrm.wire.folders import config_folder, state_folder


def test_the_state_folder_is_private_under_a_root_that_all_can_use(tmp_path):
    folder = state_folder("abc", str(tmp_path / "root"))
    assert folder == f"{tmp_path}/root/maxrm-{os.geteuid()}/abc"
    assert (tmp_path / "root").stat().st_mode & 0o7777 == 0o1777
    os.chmod(folder, 0o755)
    assert os.stat(state_folder("abc", str(tmp_path / "root"))).st_mode & 0o777 == 0o700


def test_a_link_in_its_place_is_refused(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / f"maxrm-{os.geteuid()}").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(Refused, match="is a link"):
        state_folder("abc", str(tmp_path))
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_folder_of_another_user_is_refused(tmp_path, require):
    require(os.geteuid() == 0, "only root can give a folder away")
    (tmp_path / "maxrm-0").mkdir()
    os.chown(tmp_path / "maxrm-0", 61002, 61002)
    with pytest.raises(Refused, match="belongs to another user"):
        state_folder("abc", str(tmp_path))


def test_an_id_cannot_lead_out_of_the_folder(tmp_path):
    with pytest.raises(InvalidInput):
        state_folder("../x", str(tmp_path))


def test_a_held_folder_cannot_be_locked_as_tmpfiles_does_before_cleaning(tmp_path):
    held, cleaner = protect_from_tmpfiles(str(tmp_path)), os.open(tmp_path, os.O_RDONLY)
    with pytest.raises(BlockingIOError):
        fcntl.flock(cleaner, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(held)
    os.close(cleaner)


def test_a_relative_config_home_is_ignored_as_xdg_says(monkeypatch):
    monkeypatch.setenv("HOME", "/home/olga")
    monkeypatch.setenv("XDG_CONFIG_HOME", "here")
    assert config_folder() == "/home/olga/.config/maxrm"
