"""One host's recent load against its fitted curve, and its forecast."""

import math
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from maxrm.client import HostForecast, MaxrmError
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import SegmentedButtons, Text, column, every, row
from maxrm.gui.kit.plots import TimePlot
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink


class LoadChart(QWidget):
    """Plots a host's load without its guests, which is the load that the scheduler forecasts."""

    forecast_changed = Signal(object)  # a HostForecast, or None

    def __init__(self, link: PoolLink, host: str | None = None) -> None:
        super().__init__()
        self._link = link
        self.host: str | None = None
        self.forecast: HostForecast | None = None
        self.plot = TimePlot("Load and forecast", "%")
        self.kind = SegmentedButtons("Kind of load", {"cpu": "CPU", "memory": "Memory"})
        self._summary = Text(tone="muted", wrap=True)
        self._asking = LatestCall(link.workers, self, self._take, self._failed)
        self.kind.changed.connect(self._draw)
        self.setLayout(column(row((self._summary, 1), self.kind), (self.plot, 1), gap=4))
        every(30, self, self._asking.when_idle(self._ask))
        self.show_host(host)

    def show_host(self, host: str | None) -> None:
        self.host = host
        self._asking.forget()
        self._take(None)
        self.plot.show_advice("Reading its curves…" if host else "Choose a host.")
        self._ask()

    def _ask(self) -> None:
        if host := self.host:
            self._asking.ask(lambda: self._link.client().forecast(host))

    def _failed(self, error: MaxrmError) -> None:
        self._take(None)
        self.plot.show_advice(wording.sentence(f"{error}."))

    def _take(self, forecast: HostForecast | None) -> None:
        self.forecast = forecast
        summary = f"{forecast.load_words} Guests are left out." if forecast else ""
        self._summary.display(summary)
        self.plot.setAccessibleDescription(summary)
        self.setToolTip(wording.tip(summary))
        self._draw()
        self.forecast_changed.emit(forecast)

    def _draw(self) -> None:
        if self.forecast:
            self.plot.draw(partial(self._paint, self.forecast, self.kind.value()))

    def _paint(self, forecast: HostForecast, metric: str) -> None:
        step_s, plot = forecast.step_s, self.plot
        past: list[tuple[float, float, float]] = []
        for load in forecast.recent:
            at = load.starts_at + step_s / 2
            if past and at - past[-1][0] > 1.5 * step_s:
                past.append((at - step_s, math.nan, math.nan))  # a gap in the line
            fitted = getattr(load, f"{metric}_fitted_percent")
            past.append((at, getattr(load, f"{metric}_percent"), fitted))
        times = [load.starts_at + step_s / 2 for load in forecast.ahead]
        expected = [getattr(load, f"{metric}_percent") for load in forecast.ahead]
        upper = [getattr(load, f"{metric}_upper_percent") for load in forecast.ahead]
        then, measured, curve = ([point[part] for point in past] for part in range(3))
        plot.line("Measured", then, measured, "text")
        plot.line("Fitted", then, curve, "accent", "dots")
        plot.line("Forecast", times, expected, "accent")
        plot.band("90% bound", times, expected, upper, "accent")
        plot.mark(forecast.made_at, "now")
        top = max(20, *upper, *(value for value in measured if not math.isnan(value)), 0)
        start = min(forecast.made_at - 6 * step_s, *then[:1], forecast.made_at)
        plot.frame(start, max(times, default=forecast.made_at), top)
