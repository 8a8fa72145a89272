"""A pyqtgraph plot over time that follows the theme."""

from collections.abc import Callable, Sequence
from datetime import datetime, time
from typing import Any

import pyqtgraph as pg
import PySide6  # noqa: F401 (pyqtgraph uses whichever Qt binding is already imported)
from PySide6.QtCore import QEvent, QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QStackedLayout, QWidget

from maxrm.gui.kit.controls import Text, column, holder
from maxrm.gui.kit.theme import colours, faded, scaled

_STYLES = {
    "line": Qt.PenStyle.SolidLine,
    "dashes": Qt.PenStyle.DashLine,
    "dots": Qt.PenStyle.DotLine,
}


def _times(values: list[float], scale: float, spacing_s: float) -> list[str]:
    moments = [datetime.fromtimestamp(value) for value in values]
    if spacing_s > 25 * 86_400:
        return [f"{at:%b %Y}" for at in moments]
    return [
        f"{at:%H:%M}" if spacing_s < 86_400 and at.time() != time() else f"{at.day} {at:%b}"
        for at in moments
    ]


class _Legend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.keys: list[tuple[str, str, str]] = []  # title, tone and style
        self.setFixedHeight(self.fontMetrics().height() + 4)

    def paintEvent(self, event: QPaintEvent) -> None:
        tones, left, middle = colours(), 4, self.height() // 2
        with QPainter(self) as painter:
            for title, tone, style in self.keys:
                if style in _STYLES:
                    painter.setPen(QPen(tones[tone], 2, _STYLES[style]))
                    painter.drawLine(left, middle, left + 16, middle)
                else:
                    shade = faded(tones[tone], 0.25 if style == "band" else 1)
                    painter.fillRect(QRectF(left, middle - 5, 16, 10), shade)
                painter.setPen(tones["muted"])
                box = self.rect().adjusted(left + 22, 0, 0, 0)
                painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, title)
                left += 36 + self.fontMetrics().horizontalAdvance(title)


class TimePlot(QWidget):
    """`draw(paint)` clears it and calls `paint`, and does so again whenever the theme changes."""

    def __init__(self, name: str, unit: str = "") -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._paint: Callable[[], None] | None = None
        self._legend, self.advice = _Legend(), Text(tone="muted", wrap=True)
        self.advice.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.canvas: Any = pg.PlotWidget(axisItems={"bottom": pg.DateAxisItem()}, enableMenu=False)
        self.canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.canvas.setMouseEnabled(x=False, y=False)
        self.canvas.hideButtons()
        self.canvas.showGrid(y=True, alpha=0.35)
        left = self.canvas.getAxis("left")
        left.tickStrings = lambda values, *_: [f"{value:,.10g}{unit}" for value in values]
        left.setStyle(maxTickLevel=0)
        self.canvas.getAxis("bottom").tickStrings = _times
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self.advice)
        self._pages.addWidget(holder(column((self.canvas, 1), self._legend, gap=2)))

    def sizeHint(self) -> QSize:
        return QSize(400, 160)

    def show_advice(self, text: object) -> None:
        """Show words instead of a plot."""
        self._paint = None
        self.advice.display(str(text))
        self._pages.setCurrentIndex(0)

    def draw(self, paint: Callable[[], None]) -> None:
        self._paint, self._legend.keys, tones = paint, [], colours()
        self.canvas.clear()
        self.canvas.setBackground(tones["base"])
        for side in ("left", "bottom"):
            axis = self.canvas.getAxis(side)
            axis.setPen(tones["edge"])
            axis.setTextPen(tones["muted"])
            axis.setTickFont(scaled(self.font(), 0.9))
        paint()
        self._legend.setVisible(bool(self._legend.keys))
        self._legend.update()
        self._pages.setCurrentIndex(1)

    def line(
        self, title: str, x: Sequence[float], y: Sequence[float], tone: str, style: str = "line"
    ) -> None:
        pen = pg.mkPen(colours()[tone], width=1.6, style=_STYLES[style])
        self.canvas.plot(x, y, pen=pen, antialias=True, connect="finite")
        self._key(title, tone, style)

    def band(
        self, title: str, x: Sequence[float], low: Sequence[float], high: Sequence[float], tone: str
    ) -> None:
        edges = (pg.PlotDataItem(x, low), pg.PlotDataItem(x, high))
        self.canvas.addItem(pg.FillBetweenItem(*edges, brush=faded(colours()[tone], 0.22)))
        self._key(title, tone, "band")

    def bars(
        self,
        title: str,
        x: Sequence[float],
        step: float,
        y: Sequence[float],
        tone: str,
        style: str = "bars",
    ) -> None:
        """The style `band` is pale, for what lies behind other bars."""
        brush = faded(colours()[tone], 0.3 if style == "band" else 1)
        width = step * (1 if len(x) > 60 else 0.85)
        self.canvas.addItem(
            pg.BarGraphItem(x0=x, width=width, height=y, brush=brush, pen=pg.mkPen(None))
        )
        self._key(title, tone, style)

    def mark(self, at: float, title: str) -> None:
        muted = colours()["muted"]
        options = {"color": muted, "position": 0.93}
        self.canvas.addItem(
            pg.InfiniteLine(at, pen=pg.mkPen(muted), label=title, labelOpts=options)
        )

    def frame(self, start: float, end: float, top: float) -> None:
        self.canvas.setRange(xRange=(start, end), yRange=(-0.08 * top, 1.08 * top), padding=0)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.StyleChange and (paint := getattr(self, "_paint", None)):
            self.draw(paint)
        return super().event(event)

    def _key(self, title: str, tone: str, style: str) -> None:
        if title:
            self._legend.keys.append((title, tone, style))
