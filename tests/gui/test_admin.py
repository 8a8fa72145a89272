import csv

from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QFileDialog

from tests.gui.driving import cells


def test_a_host_is_drained_and_resumed_and_both_are_audited(ui):
    view, host = ui.go("Admin"), next(iter(ui.link.hosts))
    ui.tab("Health")
    ui.until(lambda: cells(view.health.services, "State") == ["Leading", "Reporting"])
    ui.pick(view.health.hosts, host)
    ui.click("Drain…")
    ui.dialog().activateWindow()
    ui.until(ui.dialog().isActiveWindow)
    ui.type(QApplication.focusWidget(), "new disk")
    ui.press("Return")
    ui.until(lambda: cells(view.health.hosts, "State") == ["Drained"])
    assert "new disk" in cells(view.health.hosts, "Note")[0]
    ui.click("Resume")
    ui.until(lambda: cells(view.health.hosts, "State") == ["Available"])
    ui.tab("Audit log")
    ui.until(lambda: cells(view.audit, "Did")[:2] == ["resume", "drain"])


def test_a_process_is_ended_after_a_question(ui, account):
    view, host = ui.go("Admin"), next(iter(ui.link.hosts))
    with account.spawn("sleep", "613") as process:
        try:
            ui.tab("Health")
            ui.pick(view.health.hosts, host)
            ui.click("Processes…")
            dialog = ui.dialog()
            ui.type(dialog.search, "sleep 613")
            ui.pick(dialog.table, str(process.pid))
            with ui.answering("End it") as asked:
                ui.click("End it", dialog)
            assert "sleep 613" in asked[0]
            assert ui.until(process.poll) == -15
        finally:
            process.kill()


def test_reports_count_a_job_and_are_exported(ui, monkeypatch, tmp_path):
    ui.job_in(ui.submit("true"), "completed")
    view = ui.go("Admin")
    ui.tab("Statistics")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *a: (str(tmp_path / a[2]), ""))
    assert ui.until(lambda: view.statistics.report.answer).total.starts >= 1
    assert view.statistics.figures["Jobs sent away"][0].text() == "0"
    ui.click("Export PNG…")
    ui.until(lambda: [p for p in tmp_path.glob("*.png") if QImage(str(p)).width() > 500])

    ui.tab("Usage and cost")
    ui.until(lambda: cells(view.usage.table, "Name") == [ui.link.user])
    ui.click("Host")
    ui.until(lambda: cells(view.usage.table, "Name") == list(ui.link.hosts))
    ui.click("Export CSV…")
    text = ui.until(lambda: "".join(path.read_text() for path in tmp_path.glob("*.csv")))
    (row,) = csv.DictReader(text.splitlines())
    assert [row["host"], row["jobs"]] == [*ui.link.hosts, *cells(view.usage.table, "Jobs")]

    period = view.usage.report.period
    period.choice.setCurrentText("Between dates")
    period.last.setDate(period.first.date())
    ui.until(lambda: not cells(view.usage.table, "Name"))
