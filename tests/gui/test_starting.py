import configparser
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.rig import eventually

WITHOUT = "import sys; sys.modules[{!r}] = None; from maxrm.cli.main import main; main()"


@pytest.mark.parametrize(
    ("verb", "env", "expected"),
    [
        ("tray", {}, "there is no display"),
        ("gui", {"DISPLAY": "unix/:65000"}, "cannot open the display unix/:65000"),
        ("gui", {"QT_QPA_PLATFORM": "nonsense"}, "unset QT_QPA_PLATFORM"),
    ],
)
def test_without_a_display_there_is_one_message(account, verb, env, expected):
    done = account.maxrm(verb, env=env, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert expected in done.stderr


@pytest.mark.parametrize("module", ["PySide6", "pyqtgraph"])
def test_without_the_extra_the_message_says_what_to_install(account, module):
    done = account.run(sys.executable, "-c", WITHOUT.format(module), "gui", check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert f"needs {module}" in done.stderr
    python, *words = shlex.split(done.stderr.partition("; run: ")[2])
    assert (python, words[:3]) == (sys.executable, ["-m", "pip", "install"])
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    # PySide6 brings the release of shiboken6 that it needs.
    assert words[3:] == [n for n in project["optional-dependencies"]["gui"] if "shiboken" not in n]


@pytest.mark.parametrize("library", ["libEGL.so.1", "libxcb-cursor.so.0"])
def test_a_system_library_that_cannot_be_loaded_is_named(account, display, tmp_path, library):
    (tmp_path / library).touch()
    env = {"DISPLAY": display, "LD_LIBRARY_PATH": str(tmp_path)}
    done = account.maxrm("gui", env=env, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert f"needs the system library {library}" in done.stderr


def test_the_desktop_entry_opens_a_window_that_takes_real_keys(account, display):
    entry = configparser.ConfigParser(interpolation=None)
    entry.read(account.maxrm("gui", "--install").stdout.strip())
    assert list(account.home.glob(f".local/share/icons/**/{entry['Desktop Entry']['Icon']}.svg"))
    env = {"DISPLAY": display, "QT_SCALE_FACTOR": "1.25"}
    command = shlex.split(entry["Desktop Entry"]["Exec"])
    with account.spawn(*command, env=env, stderr=subprocess.PIPE, text=True) as program:
        try:
            find = ("xdotool", "search", "--onlyvisible", "--name", "This machine")
            window = eventually(lambda: account.run(*find, env=env, check=False).stdout.strip())
            account.run("xdotool", "windowfocus", "--sync", window, env=env)
            account.run("xdotool", "key", "ctrl+1", "type", "touch typed", env=env)
            account.run("xdotool", "key", "Return", env=env)
            eventually((account.folder / "typed").exists, timeout=30)
            account.run("xdotool", "key", "ctrl+q", env=env)
            assert (program.wait(60), "Traceback" in program.stderr.read()) == (0, False)
        finally:
            program.kill()


def test_without_a_tray_the_owner_gets_a_window(account, display):
    assert '"tray"' in Path(account.maxrm("tray", "--install").stdout.strip()).read_text()
    env, find = {"DISPLAY": display}, ("xdotool", "search", "--onlyvisible", "--name", "maxrm on")
    with account.spawn("maxrm", "tray", env=env) as program:
        try:
            eventually(lambda: account.run(*find, env=env, check=False).stdout)
        finally:
            program.kill()
