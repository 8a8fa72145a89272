"""The longest that the window keeps a person waiting, with 5,000 hosts and 100,000 jobs.

A stall is the time between two ticks of a 1 ms timer on the UI thread. The pool is made up, and
pushes 250 hosts and 500 jobs four times a second throughout; the log is real, on a real pool.
"""

import gc
import os
import subprocess
import time
from contextlib import contextmanager
from unittest import mock

from msgspec.structs import replace
from PySide6.QtCore import QEventLoop, Qt, QTimer

from benchmarks.fake_pool import FakePool
from benchmarks.figures import Figure, Target
from maxrm.client import Changes, Client, JobSpec
from maxrm.gui.jobs.log import LogView
from maxrm.gui.kit.settings import Settings
from maxrm.gui.kit.theme import Theme
from maxrm.gui.link import PoolLink
from maxrm.gui.start import application
from maxrm.gui.window import MainWindow
from tests.rig import Embedded

HOSTS, JOBS = 5000, 100_000


def stall_ms(act, done=lambda: True, least_s=0.05):
    """The longest stall from the act until it is done, and how long that took."""
    loop, timer = QEventLoop(), QTimer(timerType=Qt.TimerType.PreciseTimer)
    began = last = time.perf_counter()
    most = 0.0

    def tick():
        nonlocal last, most
        now = time.perf_counter()
        most, last = max(most, now - last), now
        if now - began > least_s and done():
            loop.quit()

    timer.timeout.connect(tick)
    timer.start(1)
    act()
    loop.exec()
    timer.stop()
    return most * 1e3, (last - began) * 1e3


def longest(what, samples):
    return Figure(f"GUI, longest stall: {what}", [max(s for s, _ in samples)], "ms", [Target(100)])


def churn(pool):
    chance = pool.chance
    hosts = [
        replace(h, cpu_percent=chance.uniform(0, 100)) for h in chance.sample(pool.host_rows, 250)
    ]
    states = ("queued", "running", "suspended")
    jobs = [replace(job, state=chance.choice(states)) for job in chance.sample(pool.job_rows, 500)]
    pool.pushed.put(Changes(hosts=tuple(hosts), jobs=tuple(jobs)))


def exercise(name, view, searches):
    table, idle = view.table, lambda: not view.table.rows.rebuilding
    bar, header = table.verticalScrollBar(), table.horizontalHeader()
    yield longest(f"{name}, updating", [stall_ms(lambda: None, least_s=0.5) for _ in range(3)])
    jumps = [lambda n=n: bar.setValue(bar.maximum() * n // 19) for n in range(20)]
    yield longest(f"{name}, scrolling", map(stall_ms, jumps))
    shown = [n for n in range(header.count()) if not table.isColumnHidden(n)]
    sorts = [lambda n=n: table.sortByColumn(n, Qt.SortOrder(n % 2)) for n in shown]
    yield longest(f"{name}, sorting", [stall_ms(sort, idle) for sort in sorts])
    typing = [lambda text=text: view.search.setText(text) for text in (*searches, "")]
    yield longest(f"{name}, filtering", [stall_ms(each, idle) for each in typing])
    yield longest(f"{name}, with all selected", [stall_ms(table.selectAll, least_s=1)])
    table.clearSelection()


def tables(theme):
    pool = FakePool(HOSTS, JOBS)
    window = MainWindow(theme, Settings(), pool)
    window.resize(1600, 1000)
    window.show()
    gc.freeze()  # as the program does; here it also hides the made-up pool's own copy
    jobs, hosts = window.space.jobs, window.space.hosts
    jobs.whose.choose("all")
    window.show_view("Jobs")
    stall_ms(lambda: None)
    yield longest(
        "jobs, loading", [stall_ms(lambda: None, lambda: jobs.table.rows.rowCount() == JOBS)]
    )
    timer = QTimer(interval=250, timeout=lambda: churn(pool))
    timer.start()
    yield from exercise("jobs", jobs, ("t", "tr", "train", "train ada"))
    yield longest("opening the hosts", [stall_ms(lambda: window.show_view("Hosts"))])
    yield from exercise("hosts", hosts, ("w", "ws1", "ubuntu"))
    bar = hosts.tiles.verticalScrollBar()
    jumps = [lambda n=n: bar.setValue(bar.maximum() * n // 9) for n in range(10)]
    yield longest("tiles", map(stall_ms, [lambda: hosts.shape.choose("tiles"), *jumps]))
    yield longest("opening the form", [stall_ms(lambda: window.show_view("Submit"), least_s=0.5)])
    for view in ("Sessions", "Admin"):
        opening = stall_ms(lambda view=view: window.show_view(view), least_s=2)
        yield longest(f"opening {view}", [opening])
    window.show_view("Jobs")
    for kind, is_array in (("a running job", False), ("a failed array", True)):
        state = "failed" if is_array else "running"
        job = next(j for j in pool.job_rows if (j.state, bool(j.tasks)) == (state, is_array))
        yield longest(f"opening {kind}", [stall_ms(lambda j=job: jobs.show_job(j.id), least_s=1)])
    timer.stop()
    window.close()


def log():
    with Client() as client:
        command = ("sh", "-c", "yes a line of output, of forty bytes or so | head -c 1G")
        (job,) = client.wait(client.submit(JobSpec(command=command)).id)
    link, samples = PoolLink(), []
    stall_ms(lambda: None, lambda: link.status)
    for _ in range(5):
        view = LogView(link)
        view.resize(1200, 500)
        view.show()
        opened = lambda view=view: view.window_shown.size == 2**30  # noqa: E731
        samples.append(stall_ms(lambda view=view: view.update_from(job), opened, least_s=0))
        view.close()
    yield longest("opening a log of 1 GiB", samples)
    yield Figure("GUI: opening a log of 1 GiB", [taken for _, taken in samples], "ms")
    link.close()
    for thread in link.workers.threads:  # or one could start a pool in the caller's own account
        thread.join()


@contextmanager
def display():
    words = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1920x1200x24"]
    # It ends with this process, as Qt would abort if its display went first.
    server = subprocess.Popen(["setpriv", "--pdeathsig=TERM", *words], stdout=subprocess.PIPE)
    name = f":{int(server.stdout.readline())}"
    with mock.patch.dict(os.environ, DISPLAY=name, QT_QPA_PLATFORM="xcb"):
        yield


def measure():
    with display(), Embedded() as account, account.current():
        theme = Theme(application())
        theme.choose("light")
        yield from tables(theme)
        yield from log()
