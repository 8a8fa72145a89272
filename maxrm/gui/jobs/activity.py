"""What a running job uses, as charts, and whether it can move."""

import time
from collections import deque
from functools import partial
from typing import NamedTuple

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from maxrm.client import JobInfo
from maxrm.gui.job_wording import hosts_of
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Facts, Text, column, row, scrolling
from maxrm.gui.kit.plots import TimePlot
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink
from maxrm.model.units import format_duration, format_size

SAMPLE_S = 2.0
_SAMPLES_KEPT, _JOBS_KEPT = 1800, 20
_LEAST_SPAN_S = 300


class Sample(NamedTuple):
    at: float
    cpu_percent: float
    memory_mib: int


class ActivityView(QWidget):
    """The pool keeps no history of a job's use, so the charts have what `poll` has gathered."""

    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link = link
        self._job: JobInfo | None = None
        self.samples: dict[str, deque[Sample]] = {}
        self._cpu, self._memory = TimePlot("CPU", "%"), TimePlot("Memory, in MiB")
        self.facts = Facts()
        self._asking = LatestCall(link.workers, self, self._take, lambda error: None)
        charts = (
            (column(Text(plot.accessibleName(), bold=True), (plot, 1), gap=2), 1)
            for plot in (self._cpu, self._memory)
        )
        self.setLayout(row((scrolling(column(self.facts, None)), 1), *charts, gap=16))

    def update_from(self, job: JobInfo) -> None:
        if self._job is None or self._job.id != job.id:
            self._asking.forget()
            self._job = job
            self._show()
            self.poll()

    def poll(self) -> None:
        if (job := self._job) and not job.ended:
            self._asking.poll(lambda: self._link.client().job(job.id))

    def showEvent(self, event: QShowEvent) -> None:
        self._show()

    def _take(self, job: JobInfo) -> None:
        self._job = job
        if job.cpu_percent is not None:
            samples = self.samples.pop(job.id, None) or deque(maxlen=_SAMPLES_KEPT)
            samples.append(Sample(time.time(), job.cpu_percent, job.memory_used_mib or 0))
            self.samples[job.id] = samples
            if len(self.samples) > _JOBS_KEPT:
                del self.samples[next(iter(self.samples))]
        self._show()

    def _show(self) -> None:
        if not ((job := self._job) and self.isVisible()):
            return
        self.facts.update_from(_facts_of(job))
        samples = self.samples.get(job.id, ())
        charts = (
            (self._cpu, [each.cpu_percent for each in samples], 100.0 * job.cpus * job.nodes),
            (self._memory, [float(each.memory_mib) for each in samples], job.memory_mib or 1.0),
        )
        for plot, values, least_top in charts:
            if len(values) > 1:
                times = [each.at for each in samples]
                plot.draw(partial(_paint, plot, times, values, least_top))
            else:
                plot.show_advice("The chart grows while the job is selected.")


def _paint(plot: TimePlot, times: list[float], values: list[float], least_top: float) -> None:
    plot.line("", times, values, "accent")
    plot.frame(times[0], max(times[-1], times[0] + _LEAST_SPAN_S), max(least_top, *values))


def _facts_of(job: JobInfo) -> dict[str, str | None]:
    saved_at, limit = job.checkpoint_at, wording.maybe(format_size, job.memory_mib)
    age = wording.maybe(lambda at: format_duration(max(round(time.time() - at), 0)), saved_at)
    return {
        "Hosts" if job.nodes > 1 else "Host": hosts_of(job),
        "CPU": wording.maybe(lambda used: f"{used:.0f}% of one CPU", job.cpu_percent),
        "Memory": wording.maybe(
            lambda used: format_size(used) + (limit and f" of {limit}"), job.memory_used_mib
        ),
        "Can move": "Not yet known" if job.can_move is None else "Yes" if job.can_move else "No",
        "Why not": "\n".join(job.cannot_move_because),
        "Note": "\n".join(job.move_caveats),
        "Last checkpoint": f"{age} ago" if age else "None yet",
        "Checkpoint problem": job.checkpoint_problem,
    }
