"""The program run by ordinary users on a pool of several hosts, which it builds itself."""

import sys
from pathlib import Path

import pytest

from tests.gui import driving
from tests.monitor_slave.desktops import Xvfb
from tests.rig import Pool, eventually
from tests.rig.commands import PIPES, finish

# The users of the hosts may not be able to read the checkout, so the driver travels as text.
START = f"""
{Path(driving.__file__).read_text()}
from maxrm.gui.kit.settings import Settings
from maxrm.gui.kit.theme import Theme
from maxrm.gui.start import application
from maxrm.gui.window import MainWindow
app = application()
theme = Theme(app)
theme.choose("light")
"""
WINDOW = f"""{START}
ui = Driver(None, MainWindow(theme, Settings()))
ui.window.show()
start = ui.window.first_start
"""
OFF_SCREEN = {"QT_QPA_PLATFORM": "offscreen"}

BUILD = """
ui.type(start.hosts, "ws[1-3]")
with ui.answering("Trust them") as asked:
    ui.click("Check hosts")
assert "2 new hosts" in asked[0] and "SHA256:" in asked[0], asked
until(lambda: start.build.isEnabled(), 150)
assert set(cells(start.findings, "Host")) == {"ws1", "ws2", "ws3"}
assert "Problem" not in cells(start.findings, "Verdict"), start.findings.rows.items

for hosts, remark in (("ws1 ws2 wsr", "wsr: unreachable"), ("ws[1-3]", "wsr: is out of the pool")):
    ui.type(start.hosts, hosts)
    with ui.answering("Trust them"):
        ui.click("Build")
    until(lambda: start.build.isEnabled(), 150)
    assert "The pool lab is up" in start.notice.text(), start.notice.text()
    assert remark in start.notice.text(), start.notice.text()
assert set(cells(start.findings, "Host")) == {"ws1", "ws2", "ws3"}
until(lambda: cells(ui.space.hosts.table, "Host") == ["ws1", "ws2", "ws3"])
"""
JOIN = """
ui.type(start.scheduler, "ws1")
with ui.answering("Trust them", "Join") as asked:
    ui.click("Join")
assert "The account pool can then run commands as you" in asked[1], asked
until(lambda: ui.link.status and ui.link.status.pool == "lab")
ui.job_in(ui.submit("id -un; uname -n", host="ws3"), "completed")
log = ui.go("Jobs").detail.log
until(lambda: log.text.toPlainText() == "alice\\nws3")
health = ui.go("Admin").health
ui.tab("Health")
ui.pick(health.hosts, "ws3")
assert not any(verb.isEnabled() for verb in health.hosts.actions())
ui.tab("Hosts and rules")
until(lambda: "only whoever ran 'maxrm up'" in ui.space.admin.pool_editor.hosts.advice)
ui.job_in(ui.submit("true", nodes="2"), "completed")
ui.go("Jobs")
until(lambda: len(cells(ui.space.jobs.table, "Host")[0].split(", ")) == 2)
"""
EDIT = """
admin = ui.go("Admin")
until(lambda: admin.overview.verdict.tone == "good")
ui.tab("Hosts and rules")
tab = admin.pool_editor
ui.pick(tab.hosts, "ws2")
ui.click("Edit…")
dialog = ui.dialog()
ui.type(dialog.editors["cpus"], "many")
ui.click("OK", dialog)
assert "many" in until(dialog.notice.text)
ui.type(dialog.editors["cpus"], "1")
ui.click("OK", dialog)
until(lambda: tab.changes.text() == "Changed: ws2.")
ui.pick(tab.hosts, "ws3")
ui.click("Remove")
until(lambda: "Removed" in tab.changes.text())
ui.click("Rules for owners…")
ui.type(ui.dialog().editors["grace"], "7m")
ui.click("OK", ui.dialog())
until(lambda: "grace" in tab.difference.toPlainText())
ui.click("Add hosts…")
ui.type(ui.dialog().editors["hosts"], "ws4")
ui.click("OK", ui.dialog())
until(lambda: "Added: ws4." in tab.changes.text())
with ui.answering("Apply") as asked:
    ui.click("Apply")
assert "Removed: ws3." in asked[0] and "before guests leave becomes 7m" in asked[0], asked
until(lambda: tab.changes.text().startswith("Nothing"), 150)
hosts = ui.go("Hosts")
until(lambda: cells(hosts.table, "Host") == ["ws1", "ws2", "ws4"])
until(lambda: ui.link.hosts["ws2"].cpus == 1)
assert hosts.tiles.model().rowCount() == 3

id = ui.submit("sleep 600", host="ws4", more="--not-movable")
ui.job_in(id, "running")
until(lambda: time.time() > ui.link.jobs[id].started_at + 7)
print("running", flush=True)
ui.go("Admin")
ui.tab("Overview")
until(lambda: "1 host is down: ws4." in admin.overview.concerns.text())
print("down", flush=True)
until(lambda: "was lost with ws4" in str(cells(admin.overview.events, "What happened")), 120)
ui.tab("Statistics")
until(lambda: admin.statistics.figures["Work saved"][1].text() not in ("", "0s lost"))
"""
REBOOT_AND_TAKE_OVER = """
health = ui.go("Admin").health
ui.tab("Health")
ui.pick(health.hosts, "ws3")
with ui.answering("Reboot"):
    ui.click("Reboot…")
until(lambda: health.notice.text() == "ws3 is rebooting.")
until(lambda: cells(health.services, "State").count("Ready to take over") == 2)
id, master = ui.submit("true", more="--hold"), ui.link.status.master
ui.go("Jobs")
until(ui.space.jobs.table.current)
print(master, flush=True)
until(lambda: ui.link.status.master != master and not ui.window.banner.isVisible())
ui.click("Release")
ui.job_in(id, "completed")
"""
TRAY = """
from maxrm.gui.tray.icon import Tray
tray = Tray()
tray.open_panel()
ui, panel = Driver(None, tray.panel), tray.panel
until(lambda: any("lodger of pool" in entry.text() for entry in tray.menu.actions()))
assert cells(panel.guests, "Whose") == ["pool"]
until(lambda: panel.pools[0].sensor == "x11")
ui.click("Take back for an hour")
assert 3500 < until(lambda: panel.pools[0].claim_ends_at) - time.time() <= 3600
until(lambda: not cells(panel.guests, "Guest"))
ui.tab("Earlier guests")
until(lambda: "lodger" in cells(panel.past, "Guest"))
place = cells(panel.past, "Guest").index("lodger")
assert cells(panel.past, "Whose")[place] == "pool"
assert cells(panel.past, "Gave way in")[place].endswith(" ms"), panel.pools[0].past_guests
ui.tab("What is recorded about me")
assert "Its admins can see that pattern" in panel.recorded.text()
ui.click("Lend it again")
until(lambda: not panel.pools[0].claimed_by)
ui.click("My weekly hours…")
dialog = ui.dialog()
ui.type(dialog.hours, "someday")
ui.click("Save", dialog)
assert "is not a day" in dialog.fields["hours"].problem.text()
ui.type(dialog.hours, "Mon-Fri 9-17")
ui.click("Save", dialog)
until(lambda: "You keep Mon-Fri 9-17" in panel.detail.text())
next(each for each in tray.menu.actions() if each.text() == "Take back until I say").trigger()
until(lambda: panel.pools[0].claimed_by)
tray.stop()
"""


def drive(host, source, user, env=OFF_SCREEN):
    done = host.run(sys.executable, "-c", source, user=user, env=env, timeout=170)
    assert "Traceback" not in done.stderr


@pytest.fixture(scope="module")
def built(make_module_rig):
    rig = make_module_rig("ws1", "ws2", "ws3")
    for user in ("pool", "alice"):
        rig.write(".ssh/known_hosts", "", user=user)
    drive(rig["ws1"], WINDOW + BUILD, "pool")
    return rig


@pytest.fixture(scope="module")
def lab(built):
    xml = '<power reboot="touch /home/pool/rebooted"/>'
    return Pool(built, schedulers=("ws1", "ws2", "ws3"), owner={"idle": "5s"}, xml=xml).up()


def test_a_pool_that_was_built_in_the_window_is_the_default(built):
    assert built["ws1"].json("status")["pool"] == "lab"


def test_a_colleague_joins_and_runs_a_job_but_cannot_administer(lab):
    drive(lab.rig["ws2"], WINDOW + JOIN, "alice")


def test_the_owner_sees_the_guests_and_takes_the_machine_back(lab):
    desk = lab.rig["ws2"]
    job = lab.submit("--host", "ws2", "--name", "lodger", "--", "sleep", "600")
    lab.job_in(job, "running")
    desktop = Xvfb(desk)
    drive(desk, START + TRAY, "owner", desktop.env | OFF_SCREEN)
    status = desk.json("owner", "status", user="owner")[0]
    assert (status["claimed_by"], status["claim_ends_at"]) == ("owner", None)

    # The next test needs this host. The hours alone would keep it on weekdays from 9 to 17.
    desk.maxrm("owner", "release", user="owner")
    desk.maxrm("owner", "hours", "--clear", user="owner")
    desktop.close()
    lab.maxrm("cancel", job)
    eventually(lambda: lab.host_states()["ws2"] == "available", "the owner to have left")


def test_the_admin_edits_the_pool_and_sees_what_a_power_cut_cost(make_rig):
    rig = make_rig("ws1", "ws2", "ws3", "ws4")
    pool = Pool(rig, hosts={"ws1": {}, "ws2": {}, "ws3": {}}, xml="<!-- ask Bo -->").up()
    window = pool.spawn(sys.executable, "-c", WINDOW + EDIT, env=OFF_SCREEN, text=True, **PIPES)
    if window.stdout.readline():
        rig["ws4"].power_cut()
    if window.stdout.readline():
        rig["ws4"].boot()
        pool.maxrm("up", pool.file)
    assert "Traceback" not in finish(window, timeout=150).stderr
    assert "<!-- ask Bo -->" in pool.sh(f"cat {pool.file}")
    assert pool.json("check", pool.file)["owner"]["grace_s"] == 420


def test_a_host_is_rebooted_and_the_window_outlives_a_take_over(lab):
    command = (sys.executable, "-c", WINDOW + REBOOT_AND_TAKE_OVER)
    window = lab.spawn(*command, on="ws2", env=OFF_SCREEN, text=True, **PIPES)
    if master := window.stdout.readline().strip():
        lab.rig[master].power_cut()
    assert "Traceback" not in finish(window).stderr
    eventually((lab.rig.home() / "rebooted").exists)
