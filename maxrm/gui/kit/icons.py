"""Line drawings on a grid of 16, in any colour and at any resolution."""

from functools import cache

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from maxrm.gui.kit.theme import PICTURES, colours

_RING = "M8 2a6 6 0 1 0 .01 0z"
_PATHS = {
    "play": "M4.5 2.8l8.5 5.2-8.5 5.2z",
    "screen": "M2 3h12v8H2zM5.5 14h5M8 11v3",
    "prompt": "M2.5 4l4 4-4 4M8.5 12.5h5",
    "list": "M2.5 4h.1M2.5 8h.1M2.5 12h.1M6 4h8M6 8h8M6 12h8",
    "calendar": "M2.5 3.5h11v10h-11zM2.5 7h11M5.5 2v3M10.5 2v3",
    "chart": "M2 14h12M4 11V8M8 11V3M12 11V6",
    "nodes": "M6 2h4v4H6zM2 10h4v4H2zM10 10h4v4h-4zM8 6v2M4 10V8h8v2",
    "tick": "M3 8.5l3.3 3.3 6.7-7.6",
    "cross": "M4 4l8 8M12 4l-8 8",
    "pause": "M5.5 3.5v9M10.5 3.5v9",
    "clock": _RING + "M8 5v3.3l2.2 1.4",
    "dots": "M3 8h.4M7.8 8h.4M12.6 8h.4",
    "arrow": "M2.5 8h11M9.5 4l4 4-4 4",
    "barred": _RING + "M4 12l8-8",
    "person": "M8 2.2a2.6 2.6 0 1 0 .01 0zM3 14c0-5.5 10-5.5 10 0",
    "lock": "M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5",
    "moon": "M13.5 9.5a5.8 5.8 0 1 1-7-7 5 5 0 0 0 7 7z",
    "question": "M5.3 5.5c0-3.8 5.6-3.6 5.6 0 0 2-2.9 2-2.9 4.5M8 13.2v.1",
    "alert": "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.6v.1",
    "info": _RING + "M8 7.5v3.5M8 5.2v.1",
}

# A state is shown by a drawing and a word, as well as by its tone.
STATES = {
    "available": ("tick", "good"),
    "owner": ("person", "warn"),
    "reserved": ("lock", "special"),
    "drained": ("barred", "muted"),
    "unknown": ("question", "muted"),
    "asleep": ("moon", "muted"),
    "down": ("cross", "bad"),
    "deferred": ("clock", "muted"),
    "held": ("lock", "warn"),
    "queued": ("dots", "muted"),
    "running": ("play", "accent"),
    "suspended": ("pause", "warn"),
    "migrating": ("arrow", "special"),
    "completed": ("tick", "good"),
    "failed": ("cross", "bad"),
    "cancelled": ("barred", "muted"),
    "frozen": ("pause", "warn"),
    "yielding": ("pause", "warn"),
    "leaving": ("arrow", "special"),
    "ok": ("tick", "good"),
    "active": ("tick", "good"),
    "paused": ("pause", "warn"),
    "warning": ("alert", "warn"),
    "problem": ("cross", "bad"),
}


def look_of(state: str) -> tuple[str, str]:
    """The drawing and the tone of a state."""
    return STATES.get(state, ("info", "muted"))


@cache
def _renderer(name: str, colour: str) -> QSvgRenderer:
    return QSvgRenderer(
        f'<svg viewBox="0 0 16 16"><path d="{_PATHS[name]}" fill="none" stroke="{colour}" '
        'stroke-width="1.7" stroke-linecap="round" stroke-linejoin="round"/></svg>'.encode()
    )


def draw(painter: QPainter, name: str, colour: QColor, box: QRectF) -> None:
    _renderer(name, colour.name()).render(painter, box)


def stamp(painter: QPainter, name: str, colour: QColor, left: int, top: int, side: int) -> None:
    """As `draw`, but quicker when it is done again and again."""
    ratio = painter.device().devicePixelRatioF()
    painter.drawPixmap(left, top, _pixmap(name, colour.name(), side, ratio))


@cache
def _pixmap(name: str, colour: str, side: int, ratio: float) -> QPixmap:
    pixmap = QPixmap(round(side * ratio), round(side * ratio))
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        _renderer(name, colour).render(painter, QRectF(pixmap.rect()))
    pixmap.setDevicePixelRatio(ratio)
    return pixmap


def icon(name: str, tone: str = "muted") -> QIcon:
    pixmap = _pixmap(name, colours()[tone].name(), 64, 1.0)
    made = QIcon(pixmap)
    made.addPixmap(pixmap, QIcon.Mode.Selected)
    return made


def program_icon() -> QIcon:
    return QIcon(str(PICTURES / "maxrm.svg"))
