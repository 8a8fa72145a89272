"""A notebook of JupyterLab, in Debian's Chromium, which runs as alice on a test host."""

import contextlib
import shutil
import sys

from tests.rig.commands import PIPES

# It reads a cell's source on each line, and answers with the cell's output.
_DRIVER = """
import sys
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=sys.argv[1]).new_page()
    page.set_default_timeout(90_000)
    page.goto(sys.argv[2])
    page.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
    page.get_by_text("(ipykernel) | Idle").wait_for()
    print("ready", flush=True)
    for number, source in enumerate(sys.stdin):
        cell = page.locator(".jp-Notebook .jp-CodeCell").nth(number)
        cell.locator(".cm-content").fill(source.strip())
        page.keyboard.press("Shift+Enter")
        print("entered", flush=True)
        output, text = cell.locator(".jp-OutputArea-output").first, ""
        while not text:  # it is drawn a moment after it appears
            text = output.inner_text().strip()
        print(text, flush=True)
"""


class Notebook:
    def __init__(self, driver):
        self._driver = driver
        assert self._answer() == "ready"

    def run(self, source, once_entered=bool):
        self._driver.stdin.write(f"{source}\n")
        self._driver.stdin.flush()
        assert self._answer() == "entered"
        once_entered()
        return self._answer()

    def _answer(self):
        line = self._driver.stdout.readline()
        assert line, self._driver.stderr.read()
        return line.strip()


@contextlib.contextmanager
def notebook_in_browser(host, url):
    command = [sys.executable, "-c", _DRIVER, shutil.which("chromium"), url]
    with host.spawn(*command, user="alice", text=True, **PIPES) as driver:
        yield Notebook(driver)
