"""Formats counts, moments, sizes and other values as text for the views."""

import html
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import Any

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Control characters, marks that reverse the text, and undecodable bytes become visible."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def one_line(text: str, most: int = 400) -> str:
    return printable(text[:most]).replace("\n", " ").replace("\t", " ")


def tip(text: str) -> str:
    """Escape a tool tip's text, which Qt would otherwise read as markup if it looked like any."""
    return (
        f'<p style="white-space:pre-wrap">{html.escape(printable(text[:2000]))}</p>' if text else ""
    )


def menu_text(text: str) -> str:
    return one_line(text, 80).replace("&", "&&")


def sentence(text: str) -> str:
    """Capitalise the text, unless it starts with what may be a name, such as `ws01` or `maxrm`."""
    first = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first.isalpha() and first != "maxrm" else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def few(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def moment(at: float) -> str:
    """Format a moment, and leave out the date or the year if it is the present one."""
    when, today = datetime.fromtimestamp(at), date.today()
    if when.date() == today:
        return f"today {when:%H:%M}"
    return f"{when.day} {when:%b %H:%M}" if when.year == today.year else f"{when:%F %R}"


def maybe(show: Callable[[Any], str], value: object) -> str:
    return "" if value is None else show(value)


def byte_size(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"
