import os
import signal
import subprocess

import pytest
from jeepney import MessageType, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from maxrm.gui.jobs.log import WINDOW_BYTES
from tests.gui.driving import cells


def test_a_log_is_followed_and_its_job_cancelled_only_when_confirmed(ui, account):
    id = ui.submit("echo one; until [ -e go ]; do sleep 0.1; done; echo two; sleep 600")
    view = ui.go("Jobs")
    ui.until(lambda: view.detail.log.text.toPlainText() == "one")
    (account.folder / "go").touch()
    ui.until(lambda: view.detail.log.text.toPlainText() == "one\ntwo")
    with ui.answering("Go back"):
        ui.click("Cancel")
    assert account.job(id)["state"] == "running"
    facts = view.detail.facts
    ui.until(lambda: facts.shown.get("Can move") == "No")
    assert facts.shown["Why not"].startswith("the pool has only one host")
    with ui.answering("Cancel it") as asked:
        ui.press("Del", view.table)
    assert asked[0].startswith(f"Cancel job {id} (echo)?")
    ui.job_in(id, "cancelled")


def test_a_held_job_says_why_and_a_selection_is_released_and_run_again(ui):
    first, second = (ui.submit("true", more="--hold", name="pair") for _ in range(2))
    view = ui.go("Jobs")
    ui.type(view.search, "pair")
    ui.until(lambda: cells(view.table, "Job") == [second, first])
    ui.pick(view.table, first)
    ui.until(lambda: "submitted on hold" in view.detail.why.summary.text())
    ui.pick(view.table, second, Qt.KeyboardModifier.ControlModifier)
    ui.click("Release")
    ui.until(lambda: cells(view.table, "State") == ["Completed"] * 2)
    ui.press("Ctrl+R", view.table)
    ui.until(lambda: cells(view.table, "State") == ["Completed"] * 4)
    assert [job.id for job in view.table.selected()] == [second, first]


def test_an_array_is_one_row_that_opens_into_its_tasks(ui):
    id = ui.submit("echo task {task}; [ {task} != 2 ]", array="1-3", name="trio")
    view = ui.go("Jobs")
    ui.type(view.search, "trio")
    ui.until(lambda: cells(view.table, "Array progress") == ["3/3"])
    tasks = view.detail.tasks
    ui.until(lambda: cells(tasks, "State") == ["Completed", "Failed", "Completed"])
    ui.pick(tasks, f"{id}.2")
    ui.press("Return", tasks)
    ui.until(lambda: view.detail.log.text.toPlainText() == "task 2")
    ui.click("All tasks")
    assert tasks.isVisible()
    view.verbs.named["retry"].trigger()
    ui.until(lambda: cells(view.table, "Array progress") == ["1/1", "3/3"])


def test_names_are_never_markup(ui):
    name = "<img src=x><h1>&amp;"
    ui.job_in(ui.submit("true", name=name), "completed")
    view = ui.go("Jobs")
    ui.until(lambda: view.detail.title.text().endswith(name))
    assert cells(view.table, "Name")[0] == name
    assert "&lt;img src=x&gt;" in view.table.rows.index(0, 1).data(Qt.ItemDataRole.ToolTipRole)
    labels = [label for label in ui.window.findChildren(QLabel) if label.text()]
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}


def test_a_gigabyte_of_log_is_read_a_window_at_a_time(ui):
    command = "seq 50000; truncate -s 1G big.log; (echo; seq -f end%g 50000) >> big.log"
    ui.job_in(ui.submit(command, more="--output big.log"), "completed")
    log = ui.go("Jobs").detail.log
    ui.until(lambda: log.text.toPlainText().endswith("\nend50000"))
    assert log.window_shown.size > 2**30
    assert len(log.text.toPlainText()) <= WINDOW_BYTES
    top = log.window_shown.lines[0]
    ui.press("Ctrl+Home", log.text)
    ui.until(lambda: log.window_shown.lines[0] != top)
    assert log.text.firstVisibleBlock().text() == top
    assert not log.follow.isChecked()
    ui.press("Home", log.position)
    ui.until(lambda: log.text.toPlainText().startswith("1\n2\n"))
    ui.press("Space", log.follow)
    ui.until(lambda: log.text.toPlainText().endswith("\nend50000"))


@pytest.fixture
def notice_server(monkeypatch, tmp_path):
    address = f"unix:abstract=maxrm-test-notices-{os.getpid()}"
    command = ["dbus-daemon", "--session", "--nofork", "--print-address", f"--address={address}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bus:
        try:
            bus.stdout.readline()
            monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
            with open_dbus_connection(address) as server:
                server.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
                yield server
        finally:
            bus.terminate()


def test_the_desktop_is_told_when_a_job_ends(ui, notice_server):
    def told():
        try:
            message = notice_server.receive(timeout=0)
        except TimeoutError:
            return None
        if message.header.message_type == MessageType.method_call:
            notice_server.send(new_method_return(message, "u", (1,)))
            return message.body[3:5]
        return None

    id = ui.submit("exit 7", name="doomed")
    assert ui.until(told) == (f"Job {id} (doomed) failed", "exit status 7")


def test_a_lost_connection_shows_a_banner_and_mends_itself(ui, account):
    id = ui.submit("true", more="--hold")
    view = ui.go("Jobs")
    ui.until(lambda: view.table.current())
    (scheduler,) = account.processes("-m maxrm.scheduler")
    scheduler.send_signal(signal.SIGSTOP)
    try:
        ui.until(ui.window.banner.isVisible)
        assert ui.window.banner.text().startswith("Reconnecting")
        ui.click("Release")
    finally:
        scheduler.kill()
    ui.until(lambda: not ui.window.banner.isVisible())
    ui.until(lambda: (job := view.table.current()) and (job.id, job.state) == (id, "completed"))
