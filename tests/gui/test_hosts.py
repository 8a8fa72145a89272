from PySide6.QtTest import QTest

from benchmarks.fake_pool import FakePool
from maxrm.gui.hosts.table import COLUMNS
from maxrm.gui.hosts.week import WeekMap
from tests.gui.driving import LEFT, cells


def test_a_host_shows_its_curves_and_its_guests(ui, account):
    id = ui.submit("sleep 600", array="1-1", name="lodger")
    view, host = ui.go("Hosts"), next(iter(ui.link.hosts))
    ui.pick(view.table, host)
    assert ui.until(lambda: view.detail.chart.forecast).host == host
    assert len(view.detail.week.free) == 7
    ui.tab("Users and guests")
    ui.until(lambda: cells(view.detail.guests, "Job") == [f"{id}.1"])
    ui.until(lambda: cells(view.table, "Jobs") == ["1"])
    ui.click("Submit a job here")
    assert (ui.window.view, ui.space.submit.editors.draft()["host"]) == ("Submit", host)
    account.maxrm("cancel", id)


def test_hosts_are_filtered_sorted_and_picked_as_tiles(account, open_window):
    pool = FakePool(hosts=30, jobs=4)
    ui = open_window(pool)
    view = ui.go("Hosts")
    ui.type(view.search, "ubuntu")
    view.state.setCurrentText("Available")
    header = view.table.horizontalHeader()
    speed = [column.title for column in COLUMNS].index("Speed")
    middle = header.rect().center()
    middle.setX(header.sectionViewportPosition(speed) + 20)
    QTest.mouseClick(header.viewport(), LEFT, pos=middle)
    kept = [h for h in pool.host_rows if "Ubuntu" in h.release and h.state == "available"]
    expected = [host.name for host in sorted(kept, key=lambda host: host.speed)]
    assert len(expected) > 2
    assert cells(view.table, "Host") == expected
    ui.click("Tiles")
    second = view.tiles.visualRect(view.table.rows.index(1, 0))
    QTest.mouseClick(view.tiles.viewport(), LEFT, pos=second.center())
    assert view.detail.title.text() == expected[1]


def test_the_week_is_withheld_from_those_who_may_not_see_it(qtbot):
    week = WeekMap()
    week.update_from(FakePool(hosts=3, jobs=1).forecast("ws1").without_presence())
    assert week.free is None
    assert "Only its owner and admins" in week.accessibleDescription()
