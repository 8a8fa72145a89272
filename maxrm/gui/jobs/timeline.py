"""Draws a job's history from left to right: its waits, its attempts and its moves."""

import time
from typing import NamedTuple

from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from maxrm.client import Attempt, JobInfo
from maxrm.gui.kit import icons, wording
from maxrm.gui.kit.table_cells import draw_text
from maxrm.gui.kit.table_model import RIGHT
from maxrm.gui.kit.theme import colours, faded
from maxrm.model.units import format_duration, format_size

_OUTCOMES = {
    "completed": ("completed", "completed"),
    "cancelled": ("cancelled", "cancelled"),
    "time_limit": ("failed", "reached its time limit"),
    "memory_limit": ("failed", "reached its memory limit"),
    "evicted": ("owner", "sent away, and lost work"),
    "checkpointed": ("migrating", "stopped with its work saved"),
    "migrated": ("migrating", "moved on"),
    "lost": ("failed", "lost with its host"),
    "not_started": ("failed", "could not start"),
}
_MAX_SPANS = 200


class Span(NamedTuple):
    title: str
    start: float
    end: float
    state: str
    description: str


def spans_of(job: JobInfo, now: float) -> list[Span]:
    spans, free_at, last = [], job.submitted_at, job.ended_at or now
    for attempt in job.attempts:
        start = attempt.started_at or attempt.ended_at or last
        if start - free_at >= 1:
            spans.append(_wait(free_at, start))
        free_at = attempt.ended_at or last
        hosts = ", ".join(attempt.hosts)
        spans.append(Span(hosts, start, free_at, *_describe(job, attempt, free_at - start)))
    if last - free_at >= 1 or not spans:
        spans.append(_wait(free_at, last))
    return spans[-_MAX_SPANS:]


def _wait(start: float, end: float) -> Span:
    return Span("Waiting", start, end, "queued", format_duration(end - start))


def _describe(job: JobInfo, attempt: Attempt, length_s: float) -> tuple[str, str]:
    outcome = attempt.outcome
    other = ("failed", outcome.replace("_", " ")) if outcome else (job.state, job.state)
    state, ending = _OUTCOMES.get(outcome or "", other)
    parts = (
        format_duration(length_s),
        "from a checkpoint" if attempt.restored else "",
        ending + (f": {attempt.detail}" if attempt.detail else ""),
        f"peak {format_size(attempt.peak_memory_mib)}" if attempt.peak_memory_mib else "",
    )
    return state, ", ".join(filter(None, parts))


class Timeline(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.spans: list[Span] = []
        self.setAccessibleName("Attempts and moves")

    def update_from(self, job: JobInfo) -> None:
        self.spans = spans_of(job, time.time())
        told = "\n".join(
            f"{wording.moment(s.start)} {s.title}: {s.description}" for s in self.spans
        )
        self.setAccessibleDescription(told)
        self.setToolTip(wording.tip(told))
        self.setMinimumHeight((len(self.spans) + 1) * self._step())
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.spans:
            return
        tones, step, metrics = colours(), self._step(), self.fontMetrics()
        first, last = self.spans[0].start, max(span.end for span in self.spans)
        left = min(max(metrics.horizontalAdvance(span.title) for span in self.spans) + 16, 200)
        width = (self.width() - left) * 0.48
        scale = width / max(last - first, 0.001)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for place, span in enumerate(self.spans):
                top, (drawing, tone) = place * step, icons.look_of(span.state)
                painter.fillRect(QRectF(left, top + step // 2, width, 1), tones["line"])
                x = min(left + (span.start - first) * scale, left + width - 4)
                bar = QRectF(x, top + 5, max((span.end - span.start) * scale, 4), step - 10)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(faded(tones[tone], 0.35 if span.state == "queued" else 0.9))
                painter.drawRoundedRect(bar, 3, 3)
                after = round(left + width) + 16
                icons.draw(painter, drawing, tones[tone], QRectF(after, top + step / 2 - 7, 13, 13))
                painter.setPen(tones["text"])
                draw_text(painter, QRect(0, top, left - 8, step), span.title)
                draw_text(
                    painter,
                    QRect(after + 20, top, self.width() - after - 20, step),
                    span.description,
                )
            painter.setPen(tones["muted"])
            axis = QRect(left, len(self.spans) * step, round(width), step)
            draw_text(painter, axis, wording.moment(first))
            draw_text(painter, axis, wording.moment(last), RIGHT)

    def _step(self) -> int:
        return self.fontMetrics().height() + 11
