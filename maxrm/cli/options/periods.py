"""The options that choose a period of the past, and the format of a report on it."""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta

import click

from maxrm.cli.options.values import Parsed
from maxrm.model.errors import InvalidInput
from maxrm.model.units import parse_duration, parse_moment


def parse_past(text: str, now: float) -> float:
    """Read a moment, a month, `today`, `yesterday` or a duration ago.

    A time such as `09:00` means the last time that the clock showed it.
    """
    word = text.strip().lower()
    if word in ("today", "yesterday"):
        day = datetime.fromtimestamp(now).date() - timedelta(days=word == "yesterday")
        word = day.isoformat()
    elif re.fullmatch(r"\d{4}-\d\d", word):
        word += "-01"
    elif re.fullmatch(r"\d\d?:\d\d(:\d\d)?", word):
        today = parse_moment(f"today {word}", now)
        return today if today <= now else parse_moment(f"today {word}", now - 86_400)
    with suppress(InvalidInput):
        return now - parse_duration(word.removeprefix("-").removesuffix("ago"))
    try:
        return parse_moment(word, now)
    except InvalidInput:
        raise InvalidInput(
            f"{text!r} is not a moment; write it like 2027-03, 2027-03-01, yesterday or 7d"
        ) from None


_PAST = Parsed("moment", lambda text: parse_past(text, time.time()))
since_option = click.option(
    "--since", "--from", type=_PAST, help="From this moment, such as 2027-03-01, or 7d for ago."
)
until_option = click.option("--until", "--to", type=_PAST, help="Up to this moment.")
csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


def one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("choose either --json or --csv")


def hours(seconds: float) -> str:
    """Format seconds as hours, with enough digits that a short job does not show as zero."""
    return f"{seconds / 3600:.{4 if 0 < seconds < 360 else 2}f}"
