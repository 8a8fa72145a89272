"""Clicks and keys for a window, as a person gives them."""

import contextlib
import os
import shutil
import subprocess
import time

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QMessageBox, QTabBar

from maxrm.gui.sidebar import VIEWS

LEFT = Qt.MouseButton.LeftButton


@contextlib.contextmanager
def virtual_display(require):
    require(shutil.which("Xvfb"), "needs Xvfb")
    reader, writer = os.pipe()
    command = ["Xvfb", "-displayfd", str(writer), "-screen", "0", "1280x720x24", "-nolisten", "tcp"]
    with subprocess.Popen(
        [*command, "-noreset"], pass_fds=[writer], stderr=subprocess.DEVNULL
    ) as x:
        os.close(writer)
        try:
            with open(reader) as told:
                yield f":{told.readline().strip()}"
        finally:
            x.terminate()


def until(probe, timeout_s=60):
    """As `eventually`, but the window goes on working meanwhile."""
    deadline = time.monotonic() + timeout_s
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited in vain for {probe.__code__}"
        loop = QEventLoop()
        QTimer.singleShot(20, loop.quit)
        loop.exec()
    return found


class Driver:
    until = staticmethod(until)

    def __init__(self, qtbot, window):
        self.qtbot, self.window = qtbot, window

    @property
    def space(self):
        return self.window.space

    @property
    def link(self):
        return self.space.link

    def go(self, view):
        views = self.window.sidebar.views
        box = views.visualItemRect(views.item(list(VIEWS).index(view)))
        QTest.mouseClick(views.viewport(), LEFT, pos=box.center())
        return self.space.views.get(view, self.window.first_start)

    def click(self, text, within=None):
        def button():
            QApplication.processEvents()  # so that it has been laid out
            buttons = (within or self.window).findChildren(QAbstractButton)
            return [b for b in buttons if b.text() == text and b.isVisible() and b.isEnabled()]

        QTest.mouseClick(until(button)[0], LEFT)

    def tab(self, text):
        for bar in filter(QTabBar.isVisible, self.window.findChildren(QTabBar)):
            for place in range(bar.count()):
                if bar.tabText(place) == text and bar.isTabVisible(place):
                    return QTest.mouseClick(bar, LEFT, pos=bar.tabRect(place).center())
        raise AssertionError(f"no tab {text} can be seen")

    def type(self, editor, text):
        editor.setFocus()
        QTest.keySequence(editor, QKeySequence("Ctrl+A"))
        QTest.keyClick(editor, Qt.Key.Key_Delete)
        QTest.keyClicks(editor, text)

    def press(self, keys, widget=None):
        if widget:
            widget.window().activateWindow()
            widget.setFocus()
        QTest.keySequence(until(QApplication.focusWidget), QKeySequence(keys))

    def pick(self, table, key, modifier=Qt.KeyboardModifier.NoModifier):
        until(lambda: not table.rows.busy and table.rows.row_of(key) is not None)
        index = table.rows.index(table.rows.row_of(key), 0)
        table.scrollTo(index)
        QTest.mouseClick(table.viewport(), LEFT, modifier, table.visualRect(index).center())

    def dialog(self):
        return until(lambda: [d for d in self.window.findChildren(QDialog) if d.isVisible()])[0]

    @contextlib.contextmanager
    def answering(self, *answers):
        """Clicks these buttons in the questions that come up. Gives the list of their texts."""
        asked, left, timer = [], list(answers), QTimer()

        def answer():
            if isinstance(box := QApplication.activeModalWidget(), QMessageBox) and left:
                asked.append(box.text())
                self.click(left.pop(0), box)

        timer.timeout.connect(answer)
        timer.start(20)
        yield asked
        until(lambda: not left)
        timer.stop()

    def submit(self, command, **flags):
        """Types a job into the form, and returns its id."""
        form, ids = self.go("Submit"), []
        form.fill(flags)
        form.submitted.connect(ids.append)
        self.type(form.editors.command, command)
        self.press("Return", form.editors.command)
        return until(lambda: ids)[0]

    def job_in(self, id, state):
        until(lambda: id in self.link.jobs and self.link.jobs[id].state == state)
        return self.link.jobs[id]


def cells(table, title):
    """What a column shows, from top to bottom."""
    until(lambda: not table.rows.busy)
    column = [each.title for each in table.rows.columns].index(title)
    return [table.rows.index(row, column).data() for row in range(table.rows.rowCount())]


def place_of(widget):
    """Where the widget lies in its window."""
    QApplication.processEvents()
    return widget.mapTo(widget.window(), widget.rect().topLeft()), widget.size()
