"""Shows a job's output of any size, by reading only an excerpt of it at a time."""

import re
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QSlider, QWidget

from maxrm.client import JobInfo, MaxrmError
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import SegmentedButtons, Text, column, every, row
from maxrm.gui.kit.theme import fixed_font
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink

WINDOW_BYTES = 64 * 1024
_MAX_LINES = 2500
_LINE_LENGTH = 1000
_STEPS = 1000
# A line, or so much of a long one as ends between two characters.
_LINE = re.compile(rb"[^\n]{0,%d}\n|[^\n]{1,%d}[\x80-\xbf]{0,3}" % (_LINE_LENGTH, _LINE_LENGTH))
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()].|[=>78M])")


class LogExcerpt(NamedTuple):
    """Whole lines of a log, as far as they fit."""

    lines: list[str]
    offsets: list[int]  # where each begins
    end: int
    size: int  # of the whole log


def excerpt_of(data: bytes, start: int, size: int, focus: int) -> LogExcerpt:
    """The lines of `data`, which lies at `start`. If they are too many, those around `focus`."""
    if start and 0 <= (cut := data.find(b"\n", 0, _LINE_LENGTH)) < len(data) - 1:
        data, start = data[cut + 1 :], start + cut + 1
    starts = [0, *(found.end() for found in _LINE.finditer(data))]
    before = sum(start + at < focus for at in starts)
    first = max(min(before - _MAX_LINES // 2, len(starts) - 1 - _MAX_LINES), 0)
    starts = starts[first : first + _MAX_LINES + 1]
    lines = [_shown(data[a:b]) for a, b in pairwise(starts)]
    return LogExcerpt(lines, [start + at for at in starts[:-1]], start + starts[-1], size)


def _shown(line: bytes) -> str:
    """The line as a terminal leaves it: without colours, and a progress bar in its last state."""
    text = _ESCAPES.sub("", line.decode(errors="replace")).rstrip("\r\n").rpartition("\r")[2]
    return wording.printable(text).replace("\u2028", " ").replace("\u2029", " ")


class LogView(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link = link
        self._job: JobInfo | None = None
        self.window_shown = LogExcerpt([], [], 0, 0)
        self._settled = self._filling = False
        self._focus = 0
        self.text = QPlainTextEdit(readOnly=True, tabChangesFocus=True, undoRedoEnabled=False)
        self.text.setAccessibleName("Output of the job")
        self.text.setFont(fixed_font())
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        keys = Qt.TextInteractionFlag
        self.text.setTextInteractionFlags(
            keys.TextSelectableByMouse | keys.TextSelectableByKeyboard
        )
        self.stream = SegmentedButtons("Stream", {"stdout": "Output", "stderr": "Errors"})
        self.follow, self.where = QCheckBox("Follow"), Text(tone="muted")
        self.position = QSlider(Qt.Orientation.Horizontal)
        self.position.setMaximum(_STEPS)
        self.position.setPageStep(_STEPS // 20)
        self.position.setAccessibleName("Position in the output")
        self.position.setFixedWidth(200)
        self._reading = LatestCall(link.workers, self, self._take, self._failed)
        bar = row(self.stream, (self.where, 1), self.position, self.follow, gap=12)
        self.setLayout(column(bar, (self.text, 1)))
        self.stream.changed.connect(self._open)
        self.follow.clicked.connect(lambda on: self._read(None) if on else None)
        self.position.valueChanged.connect(self._jump)
        self.text.verticalScrollBar().valueChanged.connect(self._scrolled)
        every(0.7, self, self._poll)

    def update_from(self, job: JobInfo) -> None:
        before, self._job = self._job, job
        if before is None or before.id != job.id:
            self._open()
        elif before != job:
            self._settled = False
            self._poll()

    def showEvent(self, event: QShowEvent) -> None:
        self._poll()

    def _open(self) -> None:
        self._reading.forget()
        self._settled = False
        self.follow.setChecked(True)
        self._show(LogExcerpt([], [], 0, 0))
        self.text.setPlaceholderText("")
        if self.isVisible():
            self._read(None)

    def _poll(self) -> None:
        wanted = self.follow.isChecked() and not self.text.textCursor().hasSelection()
        if wanted and self.isVisible() and not (self._settled or self._reading.busy):
            self._read(None)

    def _read(self, focus: int | None) -> None:
        """Show the log around a byte, or its end."""
        if job := self._job:
            self._focus, self._settled = focus or 0, job.ended
            stderr = self.stream.value() == "stderr"
            self._reading.ask(partial(_fetch, self._link, job.id, stderr, focus))

    def _take(self, window: LogExcerpt) -> None:
        job = self._job
        if job and not window.size:
            advice = "It wrote nothing here." if job.ended else "Nothing has been written yet."
            self.text.setPlaceholderText(advice if job.started_at else "It has not started.")
        if window != self.window_shown or not self.follow.isChecked():
            self._show(window)
        elif window.size:
            self.text.verticalScrollBar().setValue(self.text.verticalScrollBar().maximum())

    def _failed(self, error: MaxrmError) -> None:
        self.where.display(wording.sentence(str(error)) if self.window_shown.size else "")
        self.text.setPlaceholderText(wording.printable(wording.sentence(f"{error}.")))

    def _show(self, window: LogExcerpt) -> None:
        self.window_shown, self._filling = window, True
        across = self.text.horizontalScrollBar().value()
        self.text.setPlainText("\n".join(window.lines))
        self.text.horizontalScrollBar().setValue(across)
        bar, following = self.text.verticalScrollBar(), self.follow.isChecked()
        line = max(sum(at <= self._focus for at in window.offsets) - 1, 0)
        cursor = self.text.textCursor()
        block = self.text.document().findBlockByNumber(len(window.lines) - 1 if following else line)
        cursor.setPosition(max(block.position(), 0))
        self.text.setTextCursor(cursor)
        self.text.horizontalScrollBar().setValue(across)
        bar.setValue(bar.maximum() if following else line)
        start = window.offsets[0] if window.offsets else 0
        partial_view = window.end - start < window.size
        self.position.setVisible(partial_view)
        if partial_view and not self.position.isSliderDown():
            self.position.setValue(_STEPS if following else _STEPS * self._focus // window.size)
        size = wording.byte_size(window.size) if window.size else ""
        self.where.display(f"At {wording.byte_size(start)} of {size}" if partial_view else size)
        self._filling = False

    def _jump(self, step: int) -> None:
        if not self._filling:
            self.follow.setChecked(step == _STEPS)
            self._read(None if step == _STEPS else self.window_shown.size * step // _STEPS)

    def _scrolled(self, line: int) -> None:
        window, last = self.window_shown, self.text.verticalScrollBar().maximum()
        if self._filling or not window.offsets:
            return
        at_end = line == last and window.end >= window.size
        if self.follow.isChecked() and not at_end:
            self._reading.forget()
        self.follow.setChecked(at_end)
        if not at_end and (line == last or (line == 0 and window.offsets[0] > 0)):
            self._read(window.offsets[min(line, len(window.offsets) - 1)])


def _fetch(link: PoolLink, job: str, stderr: bool, focus: int | None) -> LogExcerpt:
    client = link.client()
    size = client.log_size(job, stderr=stderr)
    middle = size if focus is None else focus
    start = max(min(middle - WINDOW_BYTES // 2, size - WINDOW_BYTES), 0)
    wanted = min(WINDOW_BYTES, size - start)
    data = b"".join(client.logs(job, stderr=stderr, offset=start, size=wanted)) if wanted else b""
    return excerpt_of(data, start, size, middle)
