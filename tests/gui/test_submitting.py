import shlex
import shutil

import pytest
from msgspec.structs import replace
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QInputDialog

from benchmarks.fake_pool import FakePool
from maxrm.gui.kit.settings import Settings


def test_a_newcomer_runs_a_job_and_reads_its_log(account, open_window):
    ui = open_window()
    assert ui.window.view == "Set up"
    ui.click("Use this machine")
    assert ui.until(QApplication.focusWidget) is ui.space.submit.editors.command
    ui.type(ui.space.submit.editors.command, "echo '<b>one</b>' | tr o O; echo two >&2")
    ui.click("Submit")
    ui.click("Show it")
    detail = ui.space.jobs.detail
    ui.until(lambda: detail.job and detail.job.state == "completed")
    ui.until(lambda: detail.log.text.toPlainText() == "<b>One</b>")
    ui.click("Errors")
    ui.until(lambda: detail.log.text.toPlainText() == "two")
    ui.until(lambda: ui.window.statusBar().currentMessage().endswith("(echo) completed"))
    assert detail.timeline.spans[-1].state == "completed"


def test_typing_shows_the_host_and_a_command_that_does_the_same(ui, account):
    form, host = ui.space.submit, next(iter(ui.link.hosts))
    ui.type(form.editors.command, "printf '%s\\n' 'a  b'")
    ui.type(form.editors.fields["memory"].editor, "64M")
    ui.until(lambda: "64M" in form.preview_panel.line.toPlainText())
    ui.until(lambda: form.preview_panel.headline.text() == f"{host} would be picked")
    assert form.preview_panel.count.text() == "1 of 1 host can take it now"
    ui.click("Copy")
    words = shlex.split(QApplication.clipboard().text())
    assert shlex.split(form.preview_panel.line.toPlainText().replace("\\\n", "")) == words
    job = ui.job_in(account.run(*words).stdout.strip(), "completed")
    assert (job.command, job.memory_mib) == (("printf", "%s\\n", "a  b"), 64)


def test_each_error_appears_beside_its_field(ui):
    editors = ui.space.submit.editors
    for key, text, expected in [
        ("memory", "4", "add a unit"),
        ("cpus", "99999", "has 99999 CPUs"),
        ("host", "nowhere", "no host 'nowhere'"),
        ("os", "Solaris", "runs Solaris"),
        ("more", "--cups 2", "--cups is not a flag"),
        ("command", "echo 'open", "quote is not closed"),
        ("command", "", "Type the command"),
    ]:
        ui.space.submit.fill({"command": "true", key: text})
        ui.click("Submit")
        ui.until(lambda key=key, expected=expected: expected in editors.fields[key].problem.text())
        assert [name for name, field in editors.fields.items() if field.problem.text()] == [key]
        assert editors.fields[key].problem.isVisible()


def test_the_pools_systems_and_hosts_are_offered(ui):
    fields, host = ui.space.submit.editors.fields, next(iter(ui.link.hosts.values()))
    ui.until(lambda: fields["os"].editor.findText(host.release) > 0)
    assert fields["host"].editor.findText(host.name) == 1


def test_a_cluster_is_offered_only_if_the_pool_has_one(ui, open_window):
    assert ui.space.submit.editors.fields["cluster"].isHidden()
    pool = FakePool(hosts=4, jobs=1)
    status = replace(pool.status(), clusters=("hpc",))
    pool.status = lambda: status
    ui = open_window(pool)
    form = ui.go("Submit")
    ui.until(form.editors.fields["cluster"].isVisible)
    ui.type(form.editors.command, "true")
    ui.press("Down", form.editors.fields["cluster"].editor)
    ui.until(lambda: "--cluster hpc" in form.preview_panel.line.toPlainText())


def test_a_job_for_later_is_deferred(ui, account):
    later = ui.submit("true", when="at", at="+2h")
    assert "starts at" in ui.job_in(later, "deferred").reason
    account.maxrm("cancel", later)


def test_earlier_commands_come_back_with_the_arrow_keys(ui):
    for command in ("echo first", "true", "echo second"):
        ui.submit(command)
    line = ui.space.submit.editors.command
    ui.type(line, "ec")
    seen = []
    for key in ("Up", "Up", "Up", "Down", "Down"):
        ui.press(key, line)
        seen.append(line.text())
    assert seen == ["echo second", "echo first", "echo first", "echo second", "ec"]
    assert Settings().now.history == ["echo second", "true", "echo first"]


def test_a_template_is_there_in_the_next_window(ui, open_window, monkeypatch):
    ui.space.submit.fill({"command": "make all", "cpus": "2", "retries": "3"})
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("R&D", True))
    _choose(ui.space.submit.templates.menu(), "Save this form as a template…")
    form = open_window().space.submit
    _choose(form.templates.menu(), "R&&D")
    assert form.editors.draft() == ui.space.submit.editors.draft()


def _choose(menu, text):
    menu.aboutToShow.emit()
    next(entry for entry in menu.actions() if entry.text() == text).trigger()


def test_a_dropped_script_fills_the_form_and_runs(ui, account):
    script, form = account.folder / "my job.sh", ui.space.submit
    script.write_bytes(b"#!/bin/sh\r\n#SBATCH -J dropped --mem=100M\r\necho $SLURM_JOB_NAME $1\r\n")
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(script))])
    how = (
        Qt.DropAction.CopyAction,
        data,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier.NoModifier,
    )
    QApplication.sendEvent(form, QDragEnterEvent(QPointF(form.rect().center()), *how))
    QApplication.sendEvent(form, QDropEvent(QPointF(form.rect().center()), *how))
    ui.until(lambda: form.editors.draft().get("memory") == "100M")
    ui.qtbot.keyClicks(form.editors.command, " given")
    ui.click("Submit")
    ui.click("Show it")
    ui.until(lambda: ui.space.jobs.detail.log.text.toPlainText() == "dropped given")


@pytest.fixture
def desktop(display, require, monkeypatch):
    require(shutil.which("xterm"), "needs xterm")
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.setenv("TERMINAL", "xterm -e")
    return {"DISPLAY": display}


def test_a_terminal_opens_on_a_host(ui, account, desktop, monkeypatch):
    shell = account.folder / "shell"
    shell.write_text(f'#!/bin/sh\n[ -t 0 ] && echo "$MAXRM_HOST" > {account.folder}/opened\n')
    shell.chmod(0o755)
    monkeypatch.setenv("SHELL", str(shell))
    host = next(iter(ui.link.hosts))
    ui.pick(ui.go("Hosts").table, host)
    ui.click("Open terminal")
    opened = account.folder / "opened"
    ui.until(lambda: opened.exists() and opened.read_text() == f"{host}\n")


def test_an_x11_job_reaches_this_display_and_its_failure_is_shown(ui, account, desktop):
    form = ui.space.submit
    ui.click("X11 window")
    ui.type(form.editors.command, "xdpyinfo | grep dimensions >&2; exit 3")
    ui.click("Start")
    ui.until(lambda: "1280x720 pixels" in form.notice.text())
    assert form.notice.tone == "bad"
