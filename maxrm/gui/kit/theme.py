"""Light and dark colours. Widgets read the set that suits their palette, so they embed anywhere."""

from functools import cache
from pathlib import Path
from string import Template

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QPalette
from PySide6.QtWidgets import QApplication

PICTURES = Path(__file__).parents[1] / "pictures"

# Each is (light, dark). The tones, from `muted` on, are legible as text on `base` and `window`.
COLOURS = {
    "window": ("#f5f6f8", "#1c1e23"),
    "side": ("#eceef2", "#17191d"),
    "base": ("#ffffff", "#24272d"),
    "stripe": ("#f9fafb", "#272a31"),
    "button": ("#ffffff", "#2e323a"),
    "hover": ("#e6e9ef", "#353a44"),
    "chosen": ("#d9e6fb", "#2b4068"),
    "line": ("#dde0e6", "#353941"),
    "edge": ("#bfc4cd", "#4c525d"),
    "fill": ("#2563c9", "#336fd6"),
    "text": ("#1b1f27", "#e6e8ec"),
    "muted": ("#5f6775", "#9ba3b1"),
    "accent": ("#2563c9", "#7aaaf7"),
    "good": ("#177a43", "#56c98a"),
    "warn": ("#9a5b00", "#e8ad4c"),
    "bad": ("#c22f36", "#f4848a"),
    "special": ("#7a45c4", "#bd9bf2"),
}


def is_dark() -> bool:
    return QApplication.palette().window().color().lightness() < 128


@cache
def _colours(dark: bool) -> dict[str, QColor]:
    return {name: QColor(pair[dark]) for name, pair in COLOURS.items()}


def colours() -> dict[str, QColor]:
    return _colours(is_dark())


def faded(colour: QColor, alpha: float) -> QColor:
    return QColor(colour.red(), colour.green(), colour.blue(), round(255 * alpha))


def tint(tone: str, alpha: float) -> QColor:
    """A background colour. It always uses the dark theme's tones, which stay clear when faded."""
    return faded(_colours(True)[tone], alpha * (1 if is_dark() else 1.5))


def scaled(font: QFont, factor: float, bold: bool = False) -> QFont:
    font = QFont(font)
    if font.pointSizeF() > 0:
        font.setPointSizeF(font.pointSizeF() * factor)
    font.setBold(bold)
    return font


def fixed_font(factor: float = 1.0) -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setStyleHint(QFont.StyleHint.Monospace)
    font.setPointSizeF(max(QApplication.font().pointSizeF(), 8) * factor)
    return font


class Theme(QObject):
    """Makes the application light or dark like the desktop, unless `choose` names one of them."""

    def __init__(self, app: QApplication) -> None:
        super().__init__(app)
        self._app, self.choice = app, "desktop"
        # Some platform themes give a dark palette without naming a scheme.
        self._began_dark = is_dark()
        app.setStyle("Fusion")
        app.styleHints().colorSchemeChanged.connect(self.follow)

    def choose(self, choice: str) -> None:
        self.choice = choice
        self.follow(self._app.styleHints().colorScheme())

    def follow(self, scheme: Qt.ColorScheme) -> None:
        known = scheme != Qt.ColorScheme.Unknown
        desktop = scheme == Qt.ColorScheme.Dark if known else self._began_dark
        dark = {"light": False, "dark": True}.get(self.choice, desktop)
        self._app.setPalette(_palette(_colours(dark)))
        names = {name: pair[dark] for name, pair in COLOURS.items()}
        sheet = Template((PICTURES / "style.qss").read_text())
        self._app.setStyleSheet(sheet.safe_substitute(names, pictures=PICTURES.as_posix()))


def _palette(tones: dict[str, QColor]) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(tones["button"], tones["window"])
    texts = (role.WindowText, role.Text, role.ButtonText, role.ToolTipText)
    for each, name in {
        **dict.fromkeys(texts, "text"),
        role.Base: "base",
        role.AlternateBase: "stripe",
        role.ToolTipBase: "base",
        role.PlaceholderText: "muted",
        role.Highlight: "fill",
        role.Link: "accent",
    }.items():
        palette.setColor(each, tones[name])
    palette.setColor(role.HighlightedText, QColor("white"))
    for each in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, each, faded(tones["muted"], 0.7))
    return palette
