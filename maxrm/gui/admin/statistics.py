"""The pool over time: headline figures, and a plot of each."""

import math
from collections.abc import Callable
from datetime import datetime
from functools import partial

from PySide6.QtWidgets import QGridLayout, QWidget

from maxrm.client import Client, Statistics, StatisticsRow
from maxrm.gui.admin.report import ReportFrame
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Text, card, column, holder, row
from maxrm.gui.kit.plots import TimePlot
from maxrm.gui.link import PoolLink
from maxrm.model.units import format_duration

_MAX_STEPS = 200


def hours(seconds: float) -> str:
    return f"{seconds / 3600:,.{0 if seconds >= 360_000 else 1 if seconds >= 3600 else 2}f}"


def _work(seconds: float) -> str:
    """A little work must not look like none."""
    return f"{hours(seconds)} h" if seconds >= 3600 else format_duration(round(seconds))


# Each has a figure, and a line below it.
_FIGURES: dict[str, Callable[[StatisticsRow], tuple[str, str]]] = {
    "Utilisation": lambda t: (
        wording.maybe("{:.0%}".format, t.utilisation),
        f"of {hours(t.lent_cpu_s)} h lent",
    ),
    "Work on desktops": lambda t: (_work(t.harvested_cpu_s), "of CPU time"),
    "Mean wait": lambda t: (
        wording.maybe(format_duration, t.mean_wait_s),
        wording.maybe(lambda s: f"longest {format_duration(s)}", t.longest_wait_s),
    ),
    "Jobs sent away": lambda t: (f"{t.evictions:,}", f"{t.migrations:,} more moved at once"),
    "Work saved": lambda t: (_work(t.saved_s), f"{_work(t.lost_s)} lost"),
}


def _question(since: float, until: float | None) -> Callable[[Client], Statistics]:
    step_s = ((until or datetime.now().timestamp()) - since) / _MAX_STEPS
    return lambda client: client.statistics(since=since, until=until, step_s=max(step_s, 1))


class StatisticsTab(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self.figures = {name: (Text(size=1.6, bold=True), Text(tone="muted")) for name in _FIGURES}
        self._plots = {
            self._paint_use: TimePlot("CPUs in use"),
            self._paint_waits: TimePlot("Wait to start, in minutes"),
            self._paint_evictions: TimePlot("Jobs that left a host"),
            self._paint_saved: TimePlot("Work saved by checkpoints, in hours"),
        }
        grid, self._dates = QGridLayout(), Text(tone="muted")
        grid.setSpacing(10)
        for place, plot in enumerate(self._plots.values()):
            title = Text(plot.accessibleName(), bold=True)
            grid.addWidget(card(title, (plot, 1), gap=2), place // 2, place % 2)
            grid.setColumnStretch(place % 2, 1)
        cards = [
            (card(Text(name, "muted"), *parts, gap=1), 1) for name, parts in self.figures.items()
        ]
        body = holder(column(row(*cards, gap=10), (grid, 1), self._dates, gap=10))
        self.report: ReportFrame[Statistics] = ReportFrame(link, "statistics", _question, body)
        self.report.answered.connect(self._show)
        self.setLayout(column(self.report))

    def _show(self) -> None:
        found = self.report.answer
        for name, (figure, note) in self.figures.items():
            value, remark = _FIGURES[name](found.total) if found else ("", "")
            figure.display(value or "\N{EN DASH}")
            note.display(remark)
        for paint, plot in self._plots.items():
            if found and found.rows:
                plot.draw(partial(paint, plot, found))
            else:
                plot.show_advice("Nothing was recorded in this period." if found else "")
        ends = (found.total.start_at, found.total.end_at) if found else ()
        dates = " to ".join(f"{datetime.fromtimestamp(at):%F %R}" for at in ends)
        self._dates.display(
            f"{dates}, in steps of {format_duration(found.step_s)}" if found else ""
        )

    def _paint_use(self, plot: TimePlot, found: Statistics) -> None:
        lent, busy, harvested = (
            [getattr(each, field) / max(each.end_at - each.start_at, 1) for each in found.rows]
            for field in ("lent_cpu_s", "busy_cpu_s", "harvested_cpu_s")
        )
        starts = _starts(found)
        plot.bars("Lent", starts, found.step_s, lent, "muted", "band")
        plot.bars("On dedicated hosts", starts, found.step_s, busy, "special")
        plot.bars("On desktops", starts, found.step_s, harvested, "accent")
        _frame(plot, found, lent + busy)

    def _paint_waits(self, plot: TimePlot, found: Statistics) -> None:
        longest = [(each.longest_wait_s or 0) / 60 for each in found.rows]
        mean = [(each.mean_wait_s or 0) / 60 for each in found.rows]
        plot.bars("Longest", _starts(found), found.step_s, longest, "muted", "band")
        plot.bars("Mean", _starts(found), found.step_s, mean, "accent")
        _frame(plot, found, longest)

    def _paint_evictions(self, plot: TimePlot, found: Statistics) -> None:
        evictions = [float(each.evictions) for each in found.rows]
        moves = [float(each.migrations) for each in found.rows]
        plot.bars("Sent away", _starts(found), found.step_s, evictions, "muted", "band")
        plot.bars("Moved", _starts(found), found.step_s, moves, "special")
        _frame(plot, found, evictions + moves)

    def _paint_saved(self, plot: TimePlot, found: Statistics) -> None:
        saved = [each.saved_s / 3600 for each in found.rows]
        lost = [each.lost_s / 3600 for each in found.rows]
        both = [a + b for a, b in zip(saved, lost, strict=True)]
        plot.bars("Lost", _starts(found), found.step_s, both, "bad", "band")
        plot.bars("Saved", _starts(found), found.step_s, saved, "good")
        _frame(plot, found, both)


def _starts(found: Statistics) -> list[float]:
    return [each.start_at for each in found.rows]


def _frame(plot: TimePlot, found: Statistics, values: list[float]) -> None:
    plot.frame(
        found.rows[0].start_at, found.rows[-1].start_at + found.step_s, math.ceil(max(1, *values))
    )
