"""Graphical programs, seen through the real viewer on an X server that is alice's screen."""

import shutil
import sys

import numpy
import pytest

from tests.migrate.scenarios import claimed
from tests.rig import eventually

EDITOR = """
from pathlib import Path
from PySide6.QtWidgets import QApplication, QPlainTextEdit
class Editor(QPlainTextEdit):
    def resizeEvent(self, event):
        super().resizeEvent(event)
        Path("width").write_text(str(self.width()))
    def mousePressEvent(self, event):
        Path("clicked").write_text("yes")
app = QApplication([])
app.setCursorFlashTime(0)
editor = Editor()
editor.textChanged.connect(lambda: Path("text").write_text(editor.toPlainText()))
editor.show()
app.exec()
"""


class Screen:
    def __init__(self, lab, host):
        self.lab, self.host, self.env = lab, lab.rig[host], {"DISPLAY": ":7"}
        self._viewer = None
        screen = ["-screen", "0", "1400x900x24", "-fbdir", "/tmp", "-noreset"]
        self.server = self.host.spawn("Xvfb", ":7", *screen, user="alice")
        eventually(lambda: self.xdotool("getmouselocation"), "Xvfb")
        self.host.spawn("openbox", user="alice", env=self.env)

    def xdotool(self, *words):
        return self.host.run("xdotool", *words, user="alice", env=self.env).stdout.strip()

    def next_viewer(self):
        """The window of a viewer not yet seen, with the keyboard and the pointer in it."""

        def shown():
            (viewer,) = self.host.processes("vncviewer") or [None]
            assert viewer not in (None, self._viewer)
            return viewer, self.xdotool("search", "--onlyvisible", "--name", "maxrm job")

        self._viewer, window = eventually(shown, "the viewer")
        self.xdotool("windowactivate", "--sync", window, "mousemove", "--window", window, 300, 300)
        return window

    def picture(self, window):
        """The pixels of the window's upper left, below the title of the program's own window."""
        place = self.host.run("xwininfo", "-id", window, user="alice", env=self.env).stdout
        x, y = (int(line.split()[-1]) for line in place.splitlines() if "Absolute" in line)
        pixels = self.host.path("/tmp/Xvfb_screen0").read_bytes()[-1400 * 900 * 4 :]
        colours = numpy.frombuffer(pixels, "u1").reshape(900, 1400, 4)[..., :3]
        return colours[y + 20 : y + 120, x : x + 280]

    def settled_picture(self, window):
        pictures = [None]

        def is_still():
            pictures.append(self.picture(window))
            return len(pictures) > 6 and all((p == pictures[-1]).all() for p in pictures[-6:])

        eventually(is_still, "the picture to settle", interval=0.2)
        return pictures[-1]

    def shows(self, window, picture):
        return eventually(lambda: (self.picture(window) == picture).all(), "the same picture")


@pytest.fixture(scope="module")
def screen(running_lab, require):
    require(shutil.which("Xtigervnc"), "needs TigerVNC; run scripts/test")
    return Screen(running_lab, "ws1")


def holds(lab, name, text):
    path = lab.rig.home("alice") / name
    eventually(lambda: path.exists() and path.read_text() == text, f"{name} to hold {text!r}")


def test_an_xterm_leaves_a_claimed_host_with_its_screen_as_it_was(lab, screen):
    xterm = ["xterm", "-e", "env", "PS1=> ", "sh", "-c", "echo up >up; exec sh"]
    with lab.started("run", "--desktop", "--", *xterm, env=screen.env) as run:
        holds(lab, "up", "up\n")
        window = screen.next_viewer()
        empty = screen.settled_picture(window)
        screen.xdotool("type", "x=42; echo $DISPLAY >display; echo first >typed\n")
        holds(lab, "typed", "first\n")
        before = screen.settled_picture(window)
        assert (before != empty).any()

        host = lab.host_of("last")
        theirs = {"DISPLAY": (lab.rig.home("alice") / "display").read_text().strip()}
        assert host.run("xdpyinfo", user="bob", env=theirs, check=False).returncode == 1
        assert host.json("owner", "status")[0]["state"] == "absent"
        with claimed(host):
            window = screen.next_viewer()
            screen.shows(window, before)
            screen.xdotool("type", "echo $x >typed; exit\n")
            holds(lab, "typed", "42\n")
            assert run.wait(60) == 0
    job = lab.job("last")
    assert job["host"] != host.name
    assert job["reason"] == ""


def test_a_qt_program_has_keys_mouse_size_and_clipboard_through_a_move_and_an_attach(lab, screen):
    job = lab.detached("--desktop", "--", sys.executable, "-c", EDITOR)
    holds(lab, "width", "1280")
    with lab.started("attach", job, env=screen.env) as attached:
        window = screen.next_viewer()
        screen.xdotool("windowsize", window, 900, 600)
        holds(lab, "width", "900")
        screen.xdotool("mousemove", "--window", window, 300, 300, "click", 1, "type", "one ")
        holds(lab, "clicked", "yes")
        holds(lab, "text", "one ")
        before = screen.settled_picture(window)

        lab.maxrm("migrate", job)
        window = screen.next_viewer()
        screen.shows(window, before)
        copy = "printf two | xclip -selection clipboard >/dev/null 2>&1"
        screen.host.sh(copy, user="alice", env=screen.env)
        paste = ["exec", job, "--", "xclip", "-selection", "clipboard", "-o"]
        eventually(lambda: lab.maxrm(*paste).stdout == "two", "the clipboard to arrive")
        screen.xdotool("key", "ctrl+v")
        holds(lab, "text", "one two")
        screen.xdotool("key", "ctrl+a", "ctrl+c")
        here = {"user": "alice", "env": screen.env}
        eventually(lambda: screen.host.sh("xclip -selection clipboard -o", **here) == "one two")

        screen.xdotool("windowkill", window)
        assert attached.wait(60) == 0
        assert "goes on" in attached.stderr.read()
    eventually(lambda: lab.job(job)["detached"])


def test_a_missing_display_or_server_is_named(lab, screen):
    assert "needs DISPLAY" in lab.maxrm("run", "--desktop", "--", "xterm", check=False).stderr
    words = ["run", "--desktop", "--detach", "--env", "PATH=/none", "--", "/usr/bin/xterm"]
    refused = lab.maxrm(*words, check=False)
    assert refused.returncode == 125
    assert "apt install tigervnc-standalone-server" in refused.stderr
