"""The dialog that makes a reservation."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from PySide6.QtWidgets import QWidget

from maxrm.client import InvalidInput, ReservationSpec
from maxrm.gui.kit.controls import Field, chooser, line_edit, row
from maxrm.gui.kit.dialogs import FormDialog
from maxrm.gui.link import PoolLink
from maxrm.gui.schedule.timeline import DraggedRange
from maxrm.model.options.flag_values import exact_duration, parse_integer, parse_list
from maxrm.model.options.host_ranges import parse_hosts
from maxrm.model.units import parse_duration, parse_moment

T = TypeVar("T")

_EDITORS = {
    "hosts": ("Hosts", "e.g. ws01,ws[05-09]"),
    "count": ("Or how many", "e.g. 4"),
    "start_at": ("From", "now"),
    "duration_s": ("For", "e.g. 2h"),
    "name": ("Name", "made up for you"),
    "reason": ("Reason", "shown to others"),
    "users": ("Other users or groups who may use it", "nobody"),
    "repeat": ("Repeat, as a cron expression", "never; 0 3 * * * is nightly"),
}


class ReserveDialog(FormDialog):
    def __init__(self, link: PoolLink, parent: QWidget, slot: DraggedRange | None = None) -> None:
        super().__init__(parent, "Reserve hosts", "Reserve")
        self._link = link
        self.editors = {name: line_edit("", hint) for name, (_, hint) in _EDITORS.items()}
        self.fields = {name: Field(_EDITORS[name][0], each) for name, each in self.editors.items()}
        kinds = {"My jobs alone": "own", "My jobs first, then anybody's": "shared"}
        self.kind = chooser(
            "", kinds | ({"No jobs: maintenance": "maintenance"} if link.is_admin else {})
        )
        hosts, count, start, duration, name, reason, users, repeat = self.fields.values()
        self.lay_out(
            row((hosts, 2), (count, 1), gap=10),
            row((start, 2), (duration, 1), gap=10),
            row((reason, 2), (name, 1), gap=10),
            Field("What may run there", self.kind),
            users,
            repeat,
        )
        self.editors["duration_s"].setText("2h")
        self.editors["hosts"].setFocus()
        if slot:
            self._fill(slot)
        self.kind.currentIndexChanged.connect(self._update_for_kind)
        self.go.clicked.connect(self._reserve)
        self._update_for_kind()

    def _fill(self, slot: DraggedRange) -> None:
        start = max(slot.start, time.time())
        self.editors["hosts"].setMaxLength(2**22)
        self.editors["hosts"].setText(",".join(slot.hosts))
        if start == slot.start:
            self.editors["start_at"].setText(f"{datetime.fromtimestamp(start):%Y-%m-%d %H:%M}")
        self.editors["duration_s"].setText(exact_duration(max((slot.end - start) // 60, 15) * 60))
        self.editors["reason"].setFocus()

    def _update_for_kind(self) -> None:
        maintenance = self.kind.currentData() == "maintenance"
        self.fields["users"].setVisible(not maintenance)
        self.fields["repeat"].setVisible(maintenance)

    def _value(self, name: str, parse: Callable[[str], T]) -> T | None:
        text = self.editors[name].text().strip()
        try:
            return parse(text) if text and not self.fields[name].isHidden() else None
        except InvalidInput as error:
            raise InvalidInput(str(error), name) from None

    def _spec(self) -> ReservationSpec:
        kind = self.kind.currentData()
        spec = ReservationSpec(
            hosts=self._value("hosts", parse_hosts) or (),
            count=self._value("count", parse_integer),
            start_at=self._value("start_at", lambda text: parse_moment(text, time.time())),
            duration_s=self._value("duration_s", parse_duration) or 0,
            name=self._value("name", str),
            reason=self._value("reason", str) or "",
            users=self._value("users", parse_list) or (),
            repeat=self._value("repeat", str),
            shared=kind == "shared",
            maintenance=kind == "maintenance",
        )
        if not spec.hosts and spec.count is None:
            raise InvalidInput("name the hosts, or say how many", "hosts")
        return spec

    def _reserve(self) -> None:
        try:
            spec = self._spec()
        except InvalidInput as error:
            self.refuse(error)
            return
        self.begin()
        self._link.call(
            self, lambda c: c.reservations.add(spec), lambda _: self.accept(), self.refuse
        )
