"""What a measure yields, and how it is judged and printed."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """A bound on the median. It is None if it rests on a rival that is absent."""

    bound: float | None
    at_least: bool = False
    basis: str = ""


@dataclass(frozen=True)
class Figure:
    what: str
    samples: Sequence[float]
    unit: str
    targets: Sequence[Target] = ()
    absent: str = ""  # why there are no samples

    @property
    def median(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None

    def times(self, factor: float) -> float | None:
        return None if self.median is None else self.median * factor

    def verdict(self, target: Target) -> str:
        if self.median is None or target.bound is None:
            return "not judged"
        met = self.median >= target.bound if target.at_least else self.median <= target.bound
        return "met" if met else "MISSED"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _rows(figure: Figure) -> list[list[str]]:
    if figure.median is None:
        measured = ["absent", figure.absent, ""]
    else:
        low, high = min(figure.samples), max(figure.samples)
        spread = f"{number(low)} to {number(high)}" if len(figure.samples) > 1 else ""
        measured = [f"{number(figure.median)} {figure.unit}", spread, str(len(figure.samples))]
    rows = []
    for target in figure.targets:
        bound = "?" if target.bound is None else number(target.bound)
        basis = f" ({target.basis})" if target.basis else ""
        wanted = f"{'>=' if target.at_least else '<='} {bound}{basis}"
        rows.append(["", "", "", "", wanted, figure.verdict(target)])
    rows = rows or [[""] * 6]
    rows[0][:4] = [figure.what, *measured]
    return rows


def table(figures: Iterable[Figure]) -> str:
    """As Markdown whose columns line up."""
    rows = [["Measure", "Median", "Spread", "n", "Target", "Result"]]
    rows += [row for figure in figures for row in _rows(figure)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def growth(what: str, small: Figure, large: Figure) -> Figure:
    """How many times the cost grew, for a load ten times as large."""
    assert small.median and large.median
    return Figure(f"Ten times the {what}", [large.median / small.median], "x", [Target(12)])
