from datetime import datetime

from PySide6.QtTest import QTest

from tests.gui.driving import LEFT, cells


def test_a_recurring_job_is_explained_added_changed_and_removed(ui):
    entries, cron = ui.go("Schedule").entries, ui.link.client().cron
    ui.click("New recurring job…")
    dialog = ui.dialog()
    ui.type(dialog.recurrence.expression, "61 * * * *")
    assert not dialog.recurrence.is_valid
    ui.type(dialog.recurrence.expression, "30 4 * * mon")
    assert "04:30" in dialog.recurrence.in_words.text()
    assert dialog.recurrence.next_runs.text().count("Mon") == 4
    ui.click("Add", dialog)
    ui.until(lambda: "Type the command" in dialog.fields["command"].problem.text())
    ui.type(dialog.editors["command"], "make check")
    ui.click("Add", dialog)
    ui.until(lambda: cells(entries.table, "Command") == ["make check"])
    (entry,) = cron.entries()
    assert entry.expression == "30 4 * * mon"

    ui.pick(entries.table, entry.id)
    ui.click("Change times…")
    ui.type(ui.dialog().recurrence.expression, "0 5 * * *")
    ui.click("Save", ui.dialog())
    ui.until(lambda: cells(entries.table, "Expression") == ["0 5 * * *"])
    with ui.answering("Remove"):
        ui.click("Remove")
    ui.until(lambda: not cells(entries.table, "Id"))
    assert cron.entries() == []


def test_the_submit_form_schedules_what_its_command_would(ui, account):
    form, cron = ui.space.submit, ui.link.client().cron
    ui.type(form.editors.command, "date > stamp")
    ui.click("Recurring")
    ui.type(form.editors.recurrence.zone, "Asia/Tokyo")
    ui.until(lambda: "Tokyo" in form.preview_panel.line.toPlainText())
    account.sh(form.preview_panel.line.toPlainText())
    ui.click("Add to schedule")
    ui.until(lambda: "in the schedule" in form.notice.text())
    entries = cron.entries()
    cron.remove(*(entry.id for entry in entries))
    same = ("0 2 * * *", "Asia/Tokyo", ("/bin/sh", "-c", "date > stamp"))
    assert [(each.expression, each.zone, each.command) for each in entries] == [same, same]


def test_dragging_reserves_and_a_conflict_is_refused(ui):
    page, host = ui.go("Schedule").reservations, next(iter(ui.link.hosts))
    ui.tab("Reservations")
    board = page.board
    start, end = board.start + 4 * 3600, board.start + 7 * 3600

    def drag():
        QTest.mousePress(board.viewport(), LEFT, pos=board.point_of(host, start))
        QTest.mouseMove(board.viewport(), board.point_of(host, end))
        QTest.mouseRelease(board.viewport(), LEFT, pos=board.point_of(host, end))
        dialog = ui.dialog()
        assert dialog.editors["start_at"].text() == f"{datetime.fromtimestamp(start):%F %R}"
        ui.click("Reserve", dialog)
        return dialog

    drag()
    (booking,) = ui.until(lambda: board.bookings)
    assert (booking.hosts, booking.start, booking.end) == ({host}, start, end)
    dialog = drag()
    ui.until(lambda: "free" in dialog.notice.text())
    ui.click("Cancel", dialog)
    QTest.mouseClick(board.viewport(), LEFT, pos=board.point_of(host, start + 3600))
    with ui.answering("Remove"):
        ui.click("Remove")
    ui.until(lambda: not board.bookings)
