import html
import re
import urllib.request
from http.cookiejar import CookieJar

from tests.gui.driving import cells


def test_jupyter_starts_with_one_button_is_opened_again_and_ends(ui, urls):
    view = ui.go("Sessions")
    ui.click("Start JupyterLab")
    ui.until(lambda: urls or view.notice.tone == "bad", 120)
    assert urls, view.notice.text()
    with urllib.request.urlopen(urls[0]) as page:
        url = html.unescape(re.search(r'url=([^"]+)', page.read().decode())[1])
    assert url in view.notice.text()
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(CookieJar())
    with urllib.request.build_opener(*handlers).open(url) as lab:
        assert b"JupyterLab" in lab.read()
    ui.until(lambda: cells(view.table, "Kind") == ["JupyterLab"] and view.table.current())
    ui.press("Return", view.table)
    ui.until(lambda: len(urls) == 2)
    with ui.answering("Cancel it"):
        ui.click("End")
    ui.until(lambda: cells(view.table, "Kind") == [])


def test_a_graphical_program_starts_and_its_viewer_opens(ui, account, display, monkeypatch):
    view = ui.go("Sessions")
    ui.type(view.fields["command"].editor, "xterm")
    ui.click("Start the program")
    ui.until(lambda: "needs DISPLAY" in view.notice.text())
    monkeypatch.setenv("DISPLAY", display)
    ui.click("Start the program")
    find = ("xdotool", "search", "--onlyvisible", "--name", "TigerVNC")
    ui.until(lambda: account.run(*find, env={"DISPLAY": display}, check=False).stdout)
    ui.until(lambda: cells(view.table, "Kind") == ["Graphical program"] and view.table.current())
    with ui.answering("Cancel it"):
        ui.click("End")
    ui.until(lambda: cells(view.table, "Kind") == [])


def test_a_detached_terminal_is_listed_and_attached(ui, account, terminal):
    id = account.maxrm("run", "--detach", "--", "sh").stdout.strip()
    view = ui.go("Sessions")
    ui.pick(view.table, id)
    terminal.types("touch attached; exit")
    ui.click("Open")
    ui.job_in(id, "completed")
    assert (account.folder / "attached").exists()
