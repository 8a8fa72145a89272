"""The owner's window: whether the machine is lent, to whom, and the ways to take it back."""

import math
from collections.abc import Callable
from functools import partial
from operator import attrgetter

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from maxrm.client import InvalidInput, MaxrmError
from maxrm.client.desktop import owner
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Notice, Text, column, holder, row, scrolling, tabs
from maxrm.gui.kit.list_view import action, button_for
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.kit.workers import LatestCall, Workers
from maxrm.gui.tray.lending_dialog import LendingDialog
from maxrm.model.pools.lending import Guest, OwnerStatus, PastGuest, what_is_recorded
from maxrm.model.units import format_duration, format_size

PoolGuest = tuple[str, Guest]  # with its pool

_POLL_MS = 2000
_HEADLINES = {
    "absent": "Your machine is lent",
    "present": "Your machine is yours while you use it",
    "claimed": "Your machine is not lent",
    "unknown": "Your machine is not lent",
    "asleep": "Your machine is going to sleep",
}
_COLUMNS: list[Column[PoolGuest]] = [
    Column("Guest", lambda each: each[1].name, 17),
    Column("Whose", lambda each: each[1].user, 9),
    Column("State", lambda each: each[1].state.capitalize(), 11, state=lambda each: each[1].state),
    Column("CPU", lambda e: f"{e[1].cpu_percent:.0f}%", 4, lambda e: e[1].cpu_percent, True),
    Column("Memory", lambda e: format_size(e[1].memory_mib), 6, lambda e: e[1].memory_mib, True),
    Column("Since", lambda e: wording.moment(e[1].started_at), 11, lambda e: e[1].started_at),
    Column("Gave way in", lambda e: _freeze_time(e[1].freeze_s), 9, lambda e: e[1].freeze_s),
]
_PAST: list[Column[PastGuest]] = [
    Column("Guest", attrgetter("name"), 17),
    Column("Whose", attrgetter("user"), 9),
    Column("Runs", lambda past: f"{past.runs:,}", 4, attrgetter("runs"), True),
    Column(
        "Here for", lambda p: format_duration(round(p.present_s)), 7, attrgetter("present_s"), True
    ),
    Column("Left", lambda past: wording.moment(past.ended_at), 11, attrgetter("ended_at")),
    Column("Gave way in", lambda past: _freeze_time(past.freeze_s), 9, attrgetter("freeze_s")),
]
_GIVING_WAY = (
    "'Gave way in' is the longest that a guest took to stop, once your return was noticed."
)


def _freeze_time(seconds: float | None) -> str:
    return wording.maybe(lambda s: f"{math.ceil(s * 1000):,} ms", seconds)


class OwnerPanel(QWidget):
    changed = Signal()
    refused = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.workers = Workers(self)
        self.pools: list[OwnerStatus] = []
        self.headline, self.detail = Text(size=1.35, bold=True), Text(tone="muted", wrap=True)
        self.notice, self.sensing = Notice(), Notice()
        self.guests: Table[PoolGuest] = Table(
            "Guests",
            _COLUMNS,
            lambda each: f"{each[0]}/{each[1].job}",
            "Nobody's job runs here now.",
        )
        self.past: Table[PastGuest] = Table(
            "Earlier guests",
            _PAST,
            lambda past: f"{past.user}/{past.job}/{past.started_at}",
            "No job has run here yet.",
            lambda past: -past.ended_at,
        )
        self.recorded = Text(wrap=True)
        pages = {
            "Guests now": self.guests,
            "Earlier guests": holder(column((self.past, 1), Text(_GIVING_WAY, "muted", wrap=True))),
            "What is recorded about me": scrolling(column(self.recorded, None)),
        }
        self.tabs = tabs("About guests", pages)
        self.verbs = {
            "hour": action(
                self, "Take back for an hour", partial(self._do, partial(owner.claim, 3600))
            ),
            "claim": action(self, "Take back until I say", partial(self._do, owner.claim)),
            "release": action(self, "Lend it again", partial(self._do, owner.release)),
            "hours": action(self, "My weekly hours…", self._open_terms),
        }
        self.buttons = {name: button_for(verb) for name, verb in self.verbs.items()}
        hour, claim, release, hours = self.buttons.values()
        top = column(self.headline, self.detail, gap=4)
        buttons = row(hour, claim, release, None, hours)
        self.setLayout(
            column(top, (self.tabs, 1), self.sensing, self.notice, buttons, gap=12, margin=16)
        )
        self.setWindowTitle("maxrm on this machine")
        self.resize(760, 420)
        self._asking = LatestCall(self.workers, self, self.update_from, self._unknown)
        self.timer = QTimer(self)
        self.timer.timeout.connect(lambda: self._asking.poll(owner.status))
        self.timer.start(_POLL_MS)
        self._asking.ask(owner.status)

    def update_from(self, pools: list[OwnerStatus]) -> None:
        self.pools, first = pools, pools[0]
        kept = "; ".join(first.lending.keep_hours)
        names = ", ".join(f"{each.pool} (run by {each.account})" for each in pools)
        lines = (
            wording.sentence(f"{first.reason}.") if first.reason else "",
            f"Pool: {names}." + (f" You keep {kept}." if kept else ""),
        )
        recorded = what_is_recorded(any(each.open_patterns for each in pools))
        self.recorded.display(
            "\n\n".join([*recorded, "The list of earlier guests stays on this machine."])
        )
        headline = (
            "This machine is dedicated to its pool" if first.dedicated else _HEADLINES[first.state]
        )
        self._show(headline, "\n".join(filter(None, lines)))

    def _unknown(self, error: MaxrmError) -> None:
        self.pools = []
        self._show("Nothing is known of guests", wording.sentence(f"{error}."))

    def _show(self, headline: str, detail: str) -> None:
        self.headline.display(headline)
        self.detail.display(detail)
        self.guests.rows.replace((each.pool, guest) for each in self.pools for guest in each.guests)
        self.past.rows.replace(past for each in self.pools for past in each.past_guests)
        lent = [each for each in self.pools if not each.dedicated]
        for verb in self.verbs.values():
            verb.setEnabled(bool(lent))
        self.verbs["release"].setEnabled(any(each.claimed_by for each in lent))
        self.changed.emit()

    def _do(self, work: Callable[[], list[OwnerStatus]]) -> None:
        self.notice.display()
        self._asking.forget()
        self.workers.call(self, work, self.update_from, self._refuse)

    def _refuse(self, error: MaxrmError) -> None:
        self.notice.display(error)
        self.refused.emit()

    def _open_terms(self) -> None:
        dialog = LendingDialog(self, self.pools[0].lending)

        def saved(pools: list[OwnerStatus]) -> None:
            self.update_from(pools)
            dialog.accept()

        def save() -> None:
            try:
                terms = dialog.terms()
            except InvalidInput as error:
                dialog.refuse(error)
                return
            dialog.begin()
            self.workers.call(dialog, partial(owner.lend, terms), saved, dialog.refuse)

        dialog.go.clicked.connect(save)
        dialog.open()
