"""Pictures of every view, in both themes, of a made-up busy pool.

xvfb-run -s '-screen 0 1920x1200x24' python -m scripts.screenshots          # docs/images
xvfb-run -s '-screen 0 1920x1200x24' python -m scripts.screenshots FOLDER   # all of them
"""

import os
import sys
import tempfile
from pathlib import Path

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtGui import QImage

from benchmarks.fake_pool import FakePool
from maxrm.gui.jobs import detail
from maxrm.gui.kit.settings import Settings
from maxrm.gui.kit.theme import Theme
from maxrm.gui.schedule.recurring_jobs import EntryDialog
from maxrm.gui.schedule.reserve_dialog import ReserveDialog
from maxrm.gui.schedule.timeline import DraggedRange
from maxrm.gui.start import application
from maxrm.gui.tray.lending_dialog import LendingDialog
from maxrm.gui.tray.panel import OwnerPanel
from maxrm.gui.window import MainWindow
from maxrm.model.pools.lending import Guest, Lending, OwnerStatus
from maxrm.model.pools.reports import Finding

IN_DOCS = {"hosts-tiles-light": "hosts", "submit-light": "submit", "jobs-timeline-dark": "jobs"}


def wait(ms=500, until=lambda: True):
    for _ in range(60):
        loop = QEventLoop()
        QTimer.singleShot(ms, loop.quit)
        loop.exec()
        if until():
            return
    raise SystemExit("a view did not fill")


def submit_scenes(window, pool):
    form = window.space.submit
    window.show_view("Submit")
    draft = {"command": "python3 train.py --epochs 90", "chdir": "/home/ada/work", "cpus": "4"}
    form.fill(draft | {"memory": "24G", "time": "6h", "name": "train-resnet"})
    yield "submit", window
    form.fill(draft | {"memory": "24", "when": "recurring"})
    yield "submit-recurring", window
    sweep = {"command": "python3 train.py --rate {rate} --seed {seed}"}
    form.fill(draft | sweep | {"grid": "rate=0.1,0.01,0.001 seed=1,2,3,4"})
    yield "submit-sweep", window


def job_scenes(window, pool):
    view, newest = window.space.jobs, pool.job_rows[::-1]
    window.show_view("Jobs")
    view.whose.choose("all")
    view.show_job(next(job.id for job in newest if job.state == "running" and job.host))
    for name in ("log", "why", "timeline", "activity"):
        view.detail.tabs.setCurrentIndex(getattr(detail, name.upper()))
        yield f"jobs-{name}", window
    view.show_job(next(job.id for job in newest if job.state == "running" and job.tasks))
    yield "jobs-array", window
    window.show_view("Sessions")
    yield "sessions", window


def host_scenes(window, pool):
    view = window.space.hosts
    window.show_view("Hosts")
    busy = next(host.name for host in pool.host_rows if host.jobs)
    pool.forecast(busy)  # the fit takes seconds
    view.table.select(busy)
    wait(until=lambda: view.detail.chart.forecast)
    for name, shape, tab in (("guests", "table", 1), ("facts", "table", 2), ("tiles", "tiles", 0)):
        view.shape.choose(shape)
        view.detail.tabs.setCurrentIndex(tab)
        yield f"hosts-{name}", window


def schedule_scenes(window, pool):
    view, link = window.space.schedule, window.space.link
    window.show_view("Schedule")
    view.tabs.setCurrentIndex(0)
    view.entries.table.select("c0")
    yield "cron", window
    view.tabs.setCurrentIndex(1)
    yield "reservations", window
    slot = DraggedRange(tuple(pool.names[2:5]), pool.now + 7200, pool.now + 14_400)
    yield "dialog-cron", EntryDialog(link, window)
    yield "dialog-reserve", ReserveDialog(link, window, slot)


def admin_scenes(window, pool):
    window.show_view("Admin")
    tabs = window.space.admin.tabs
    for tab in range(tabs.count()):
        tabs.setCurrentIndex(tab)
        yield f"admin-{tabs.tabText(tab).split()[0].lower()}", window


def owner_scenes(window, pool):
    window.show_view("Set up")
    findings = [
        Finding(host=h, check="ssh", verdict="ok", detail="logs in") for h in pool.names[:4]
    ]
    lacking = Finding(
        host=pool.names[1], check="checkpoints", verdict="warning",
        detail="CRIU is not installed, so jobs cannot move", remedy="install criu",
    )  # fmt: skip
    window.first_start.show_findings([*findings, lacking])
    yield "first-start", window
    panel, terms = OwnerPanel(), Lending(keep_hours=("mon-fri 09:00-18:00", "sun 22:00-02:00"))
    panel.timer.stop()
    panel.workers.stop()
    guest = Guest(
        job="7", name="train-resnet", user="ada", state="frozen", cpu_percent=0, memory_mib=2400,
        started_at=pool.now - 4000,
    )  # fmt: skip
    status = OwnerStatus(
        pool="physics", account="bo", host="ws07", dedicated=False, owner=None, state="present",
        reason="input 2s ago", sensor="x11", idle_s=2, claimed_by=None, claim_ends_at=None,
        lending=terms, guests=(guest,),
    )  # fmt: skip
    panel.update_from([status])
    yield "tray", panel
    yield "dialog-hours", LendingDialog(panel, terms)


def pictures(theme, wanted):
    pool = FakePool(days=15)
    window = MainWindow(theme, Settings(), pool)
    window.resize(1280, 720)
    window.show()
    wait(until=lambda: window.space.link.status)
    groups = (submit_scenes, job_scenes, host_scenes, schedule_scenes, admin_scenes, owner_scenes)
    for choice in ("light", "dark"):
        theme.choose(choice)
        for name, widget in (scene for group in groups for scene in group(window, pool)):
            if wanted(f"{name}-{choice}"):
                widget.show()
                wait()
                yield f"{name}-{choice}", widget.grab().toImage()
            if widget is not window:
                widget.close()
    window.close()


def main():
    folder = Path(sys.argv[1] if sys.argv[1:] else "docs/images")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as config:
        os.environ["XDG_CONFIG_HOME"] = config
        theme = Theme(application())
        theme.choose("light")
        for name, image in pictures(theme, lambda name: sys.argv[1:] or name in IN_DOCS):
            path = folder / f"{name if sys.argv[1:] else IN_DOCS[name]}.png"
            image.convertToFormat(QImage.Format.Format_RGB888).save(str(path), quality=0)
            print(path)


if __name__ == "__main__":
    main()
