"""A placement record, as people read it: which hosts were ruled out, and how the rest scored."""

from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Facts, Text, column, row
from maxrm.gui.kit.table_cells import draw_bar, draw_text
from maxrm.gui.kit.table_model import RIGHT
from maxrm.gui.kit.theme import colours
from maxrm.model.jobs import Placement, Score

_RULED_OUT = {
    "host": "not the pinned host",
    "exclude": "excluded",
    "tag": "without the tags",
    "queue": "outside the queue",
    "os": "with another operating system",
    "arch": "with another architecture",
    "cpus": "with too few CPUs",
    "memory": "with too little memory",
    "min_speed": "too slow",
    "gpus": "with too few GPUs",
    "gpu_memory": "with too little GPU memory",
    "alternatives": "meeting none of its alternatives",
    "passed_over": "failed to run it before",
    "can_restore": "cannot restore its checkpoint",
    "can_checkpoint": "cannot checkpoint it",
    "owner": "not lent by the owner now",
    "owner_expected": "whose owner is likely to return",
    "claimed": "taken back by the owner",
    "free_cpus": "with no CPU to spare",
    "free_memory": "with no memory to spare",
    "free_gpus": "with no GPU to spare",
}
# The name of each cost, and what is said of a host that has less of it.
_TERMS = {
    "cpu": ("CPU load", "is less loaded"),
    "memory": ("memory use", "has more memory free"),
    "speed": ("slowness", "is faster"),
    "bandwidth": ("network load", "has a quieter network"),
    "latency": ("latency", "is nearer"),
    "predicted_load": ("forecast load", "is expected to stay quieter"),
    "eviction_risk": ("owner's return", "is less likely to be taken back by its owner"),
}
_SHOWN = 5
_HIDDEN_COST = "The chance that an owner returns counts too, but is not shown to you."


def matching(placement: Placement) -> int:
    return placement.hosts - sum(placement.removed.values())


def advantage(placement: Placement) -> str:
    """Why the best host won, in a sentence."""
    best, *others = placement.best
    if not others:
        return "It is the only host that matches."
    if placement.hides_a_cost:
        return ""
    leads = {term: others[0].terms.get(term, 0) - value for term, value in best.terms.items()}
    term = max(leads, key=leads.__getitem__, default="")
    if leads.get(term, 0) < 0.005:
        return f"It is as good as the next best, {others[0].host}."
    merit = _TERMS.get(term, ("", f"has a lower {term.replace('_', ' ')}"))[1]
    return f"Beside the next best, {others[0].host}, it {merit}."


def _terms_text(score: Score) -> str:
    terms = sorted(score.terms.items(), key=lambda term: -term[1])
    return ", ".join(
        f"{_TERMS.get(n, (n,))[0]} {value:.2f}" for n, value in terms if value >= 0.005
    )


class _Scores(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._scores: tuple[Score, ...] = ()
        self.setAccessibleName("Costs of the best hosts")

    def update_from(self, scores: tuple[Score, ...]) -> None:
        self._scores = scores[:_SHOWN]
        self.setFixedHeight(len(self._scores) * (self.fontMetrics().height() + 5))
        details = "\n".join(f"{s.host} {s.total:.2f}: {_terms_text(s)}" for s in self._scores)
        self.setToolTip(wording.tip(details))
        self.setAccessibleDescription(details)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        tones, metrics = colours(), self.fontMetrics()
        step, most = metrics.height() + 5, max((s.total for s in self._scores), default=0)
        names = max((metrics.horizontalAdvance(s.host) + 12 for s in self._scores), default=0)
        names, figures = min(names, self.width() // 2), metrics.horizontalAdvance("000.00")
        with QPainter(self) as painter:
            for place, score in enumerate(self._scores):
                line = QRect(0, place * step, self.width(), step)
                draw_text(painter, QRect(0, line.top(), names, step), score.host)
                draw_text(painter, line, f"{score.total:.2f}", RIGHT)
                bar = QRectF(names, line.center().y() - 2, self.width() - names - figures, 6)
                share = score.total / most if most > 0 else 0
                draw_bar(painter, bar, [(share, "muted" if place else "accent")], tones)


class PlacementView(QWidget):
    def __init__(self, wide: bool = False) -> None:
        super().__init__()
        self._scores, self.ruled_out = _Scores(), Facts()
        self._terms = Text(tone="muted", wrap=True)
        self._titles = (Text("Cost of the best hosts; the lowest wins", bold=True), Text(bold=True))
        filler = [None] * wide
        best = column(self._titles[0], self._scores, self._terms, *filler, gap=5)
        rest = column(self._titles[1], self.ruled_out, *filler, gap=5)
        self.setLayout(row((best, 1), (rest, 1), gap=32) if wide else column(best, rest, gap=16))
        self.update_from(None)

    def update_from(self, placement: Placement | None) -> None:
        best, removed = (placement.best, placement.removed) if placement else ((), {})
        self._scores.update_from(best)
        hidden = f". {_HIDDEN_COST}" if placement and placement.hides_a_cost else ""
        self._terms.display(f"{best[0].host}: {_terms_text(best[0])}{hidden}" if best else "")
        for part in (self._titles[0], self._scores, self._terms):
            part.setVisible(bool(best))
        self._titles[1].display(f"Ruled out: {wording.counted(sum(removed.values()), 'host')}")
        self._titles[1].setVisible(any(removed.values()))
        self.ruled_out.update_from(
            {
                wording.sentence(_RULED_OUT.get(rule, rule.replace("_", " "))): f"{count:,}"
                for rule, count in removed.items()
                if count
            }
        )
