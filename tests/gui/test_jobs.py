import os
import re
import signal
import subprocess

import pytest
from jeepney import MessageType, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from maxrm.gui.jobs.log_reading import WINDOW_BYTES
from maxrm.gui.kit.plots import TimePlot
from tests.gui.driving import cells, place_of


def test_a_log_is_followed_and_its_job_cancelled_only_when_confirmed(ui, account):
    id = ui.submit("echo one; until [ -e go ]; do sleep 0.1; done; echo two; sleep 600")
    view = ui.go("Jobs")
    ui.until(lambda: view.detail.log.text.toPlainText() == "one")
    (account.folder / "go").touch()
    ui.until(lambda: view.detail.log.text.toPlainText() == "one\ntwo")
    with ui.answering("Go back"):
        ui.click("Cancel")
    assert account.job(id)["state"] == "running"
    ui.tab("Activity")
    facts = view.detail.activity.facts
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
    ui.until(lambda: cells(view.table, "Tasks ended") == ["3/3"])
    tasks = view.detail.tasks
    ui.tab("Tasks")
    ui.until(lambda: cells(tasks, "State") == ["Completed", "Failed", "Completed"])
    ui.pick(tasks, f"{id}.2")
    ui.press("Return", tasks)
    ui.until(lambda: view.detail.log.text.toPlainText() == "task 2")
    ui.click("All tasks")
    ui.tab("Tasks")
    assert tasks.isVisible()
    view.verbs.named["retry"].trigger()
    ui.until(lambda: cells(view.table, "Tasks ended") == ["1/1", "3/3"])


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


def test_a_log_is_searched_beyond_what_is_shown_and_round_its_end(ui):
    ui.job_in(ui.submit("echo a Needle; seq 300000; echo b needle; seq 50000"), "completed")
    log = ui.go("Jobs").detail.log
    ui.until(lambda: log.text.toPlainText().endswith("\n50000"))
    ui.type(log.search, "NEEDLE")
    for line in ("a Needle", "b needle", "a Needle"):
        ui.press("Return", log.search)
        ui.until(lambda line=line: log.text.textCursor().selectedText() == line)
    ui.type(log.search, "haystack")
    ui.press("Return", log.search)
    ui.until(lambda: log.where.text() == "Not found")


@pytest.mark.parametrize("stream", ["1", "2"])
def test_a_failed_job_shows_its_status_and_its_last_words_first(ui, stream):
    before = "echo progress; " * (stream == "2")
    id = ui.submit(f"{before}echo out of luck >&{stream}; exit 7")
    form = ui.space.submit
    ui.until(lambda: form.notice.tone == "bad")
    assert re.fullmatch(rf"Job {id} has failed on \S+: exit status 7\.", form.notice.text())
    detail = ui.go("Jobs").detail
    ui.until(lambda: detail.log.isVisible() and detail.log.text.toPlainText() == "out of luck")
    assert detail.failure.text() == "It failed: exit status 7."
    ui.tab("Why")
    ui.until(lambda: detail.why.summary.text().startswith(f"Job {id} failed: exit status 7"))


def test_the_toolbar_names_and_hits_the_task_that_is_open(ui, account):
    id = ui.submit("true", array="1-3", more="--hold")
    view = ui.go("Jobs")
    ui.until(lambda: view.target.text() == f"Array {id}:")
    ui.pick(view.detail.tasks, f"{id}.2")
    ui.press("Return", view.detail.tasks)
    ui.until(lambda: view.target.text() == f"Task {id}.2:")
    with ui.answering("Cancel it") as asked:
        ui.click("Cancel")
    assert asked[0].startswith(f"Cancel task {id}.2 (true)?")
    ui.until(lambda: ui.link.jobs[id].tasks == {"held": 2, "cancelled": 1})
    ui.click("All tasks")
    view.detail.tasks.clearSelection()
    with ui.answering("Cancel it") as asked:
        ui.click("Cancel")
    assert asked[0].startswith(f"Cancel array {id} (true)?") and "every task" in asked[0]
    ui.job_in(id, "cancelled")


def test_a_notice_moves_no_row(ui):
    id = ui.submit("sleep 600")
    view = ui.go("Jobs")
    ui.until(view.verbs.named["migrate"].isEnabled)
    places = [place_of(view.table), place_of(view.detail)]
    view.verbs.named["migrate"].trigger()
    ui.until(lambda: view.notice.tone == "bad" and view.notice.isVisible())
    assert [place_of(view.table), place_of(view.detail)] == places
    ui.click("Dismiss")
    assert not view.notice.isVisible()
    ui.link.client().cancel(id)


def test_the_run_time_of_a_requeued_job_stands_still_while_it_waits(ui, account):
    cpus = str(next(iter(ui.link.hosts.values())).cpus)
    id = ui.submit("sleep 600", cpus=cpus)
    ui.job_in(id, "running")
    ahead = account.submit("--cpus", cpus, "--priority", "1000", "--", "sleep", "600")
    ui.link.client().requeue(id)
    ui.job_in(ahead, "running")
    table = ui.go("Jobs").table
    ui.until(lambda: cells(table, "State")[:2] == ["Running", "Queued"])
    other, own = cells(table, "Run time")[:2]
    for _ in range(2):
        ui.until(lambda other=other: cells(table, "Run time")[0] != other)
        other = cells(table, "Run time")[0]
    assert cells(table, "Run time")[1] == own
    account.maxrm("cancel", id, ahead)


def test_a_running_job_has_charts_and_its_folder_and_a_terminal_open(ui, account, terminal, urls):
    id = ui.submit("sleep 600")
    view = ui.go("Jobs")
    ui.job_in(id, "running")
    ui.until(view.verbs.named["terminal"].isEnabled)
    ui.tab("Activity")
    activity = view.detail.activity
    ui.until(lambda: len(activity.samples.get(id, ())) > 1)
    assert all(plot.canvas.isVisible() for plot in activity.findChildren(TimePlot))
    assert activity.facts.shown["Last checkpoint"] == "None yet"
    ui.press("Ctrl+O", view.table)
    assert urls == [account.folder.as_uri()]
    terminal.types("echo $MAXRM_JOB_ID >inside")
    ui.press("Ctrl+T", view.table)
    ui.until(lambda: (file := account.folder / "inside").exists() and file.read_text() == f"{id}\n")
    account.maxrm("cancel", id)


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
    place = place_of(view.table)
    (scheduler,) = account.processes("-m maxrm.scheduler")
    scheduler.send_signal(signal.SIGSTOP)
    try:
        ui.until(ui.window.banner.isVisible)
        told = ui.window.banner.text()
        assert re.fullmatch(r"Reconnecting: .* What you see is [0-9.]+s old\.", told)
        assert ui.window.dimmer.isVisible()
        assert place_of(view.table) == place
        ui.until(lambda: ui.window.banner.text() != told)
        ui.click("Release")
    finally:
        scheduler.kill()
    ui.until(lambda: not ui.window.banner.isVisible())
    assert not ui.window.dimmer.isVisible()
    ui.until(lambda: (job := view.table.current()) and (job.id, job.state) == (id, "completed"))
