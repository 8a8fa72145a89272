"""Shows a job's output of any size, by reading only an excerpt of it at a time."""

from bisect import bisect_right

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QSlider, QWidget

from maxrm.client import JobInfo, MaxrmError
from maxrm.gui.jobs import log_reading
from maxrm.gui.jobs.log_reading import LogExcerpt
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import SegmentedButtons, Text, column, every, row
from maxrm.gui.kit.list_view import search_box
from maxrm.gui.kit.theme import fixed_font
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink

_STEPS = 1000


class LogView(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link = link
        self._job: JobInfo | None = None
        self.window_shown = LogExcerpt([], [], 0, 0)
        self._settled = self._filling = False
        self._may_turn = False  # to the output, if a failed job has written no errors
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
        self._searching = LatestCall(link.workers, self, self._found, self._failed)
        self._match: int | None = None  # the place of the text that was last found
        self.search = search_box(self, "Find in the log", "Ctrl+Shift+F")
        self.search.returnPressed.connect(self._find)
        self.search.textEdited.connect(self._forget_match)
        bar = row(self.stream, self.search, (self.where, 1), self.position, self.follow, gap=12)
        self.setLayout(column(bar, (self.text, 1)))
        self.stream.changed.connect(self._open)
        self.follow.clicked.connect(lambda on: self._read(None) if on else None)
        self.position.valueChanged.connect(self._jump)
        self.text.verticalScrollBar().valueChanged.connect(self._scrolled)
        every(0.7, self, self._poll)

    def update_from(self, job: JobInfo) -> None:
        before, self._job = self._job, job
        is_other = before is None or before.id != job.id
        if is_other or (before and before.state != job.state == "failed"):
            with QSignalBlocker(self.stream):
                self.stream.choose("stderr" if job.state == "failed" else "stdout")
            self._open()
            self._may_turn = job.state == "failed"
        elif before != job:
            self._settled = False
            self._poll()

    def showEvent(self, event: QShowEvent) -> None:
        self._poll()

    def _open(self) -> None:
        self._reading.forget()
        self._forget_match()
        self._settled = self._may_turn = False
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
            client = self._link.client
            self._reading.ask(lambda: log_reading.read_excerpt(client(), job.id, stderr, focus))

    def _forget_match(self) -> None:
        self._searching.forget()
        self._match = None

    def _find(self) -> None:
        if (job := self._job) and (text := self.search.text()):
            stderr, client = self.stream.value() == "stderr", self._link.client
            start = 0 if self._match is None else self._match + 1
            self.where.display("Searching…")
            self._searching.ask(lambda: log_reading.find(client(), job.id, stderr, text, start))

    def _found(self, place: int | None) -> None:
        self._match = place
        self.follow.setChecked(False)
        if place is None:
            self.where.display("Not found")
        else:
            self._read(place)

    def _take(self, window: LogExcerpt) -> None:
        job = self._job
        if self._may_turn and not window.size:
            self.stream.choose("stdout")
            return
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
        line = max(bisect_right(window.offsets, self._focus) - 1, 0)
        cursor = self.text.textCursor()
        block = self.text.document().findBlockByNumber(len(window.lines) - 1 if following else line)
        cursor.setPosition(max(block.position(), 0))
        self.text.setTextCursor(cursor)
        self.text.horizontalScrollBar().setValue(across)
        bar.setValue(bar.maximum() if following else line)
        if self._match == self._focus and not following:
            cursor.movePosition(cursor.MoveOperation.EndOfBlock, cursor.MoveMode.KeepAnchor)
            self.text.setTextCursor(cursor)
            self.text.horizontalScrollBar().setValue(0)
            self.text.centerCursor()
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
