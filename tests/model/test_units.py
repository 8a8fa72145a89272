from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from maxrm.model.errors import InvalidInput
from maxrm.model.units import format_duration, format_size, parse_duration, parse_moment, parse_size

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), ("2d", 172_800), ("01:30:00", 5400), (" 1.5 H ", 5400)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds == parse_duration(format_duration(seconds))


@pytest.mark.parametrize(
    ("text", "mib"),
    [("512M", 512), ("4G", 4096), ("4gb", 4096), ("4GiB", 4096), ("1.5t", 1_572_864)],
)
def test_sizes(text, mib):
    assert parse_size(text) == mib == parse_size(format_size(mib))


@pytest.mark.parametrize(
    ("parse", "text", "words"),
    [
        (parse_duration, "30", "ambiguous"),
        (parse_duration, "30:00", "ambiguous"),
        (parse_duration, "-5m", "not a duration"),
        (parse_duration, "5ms", "not a duration"),
        (parse_duration, "9" * 400 + "d", "limit"),
        (parse_size, "4000", "ambiguous"),
        (parse_size, "4,5G", "not a size"),
    ],
)
def test_what_is_unclear_is_refused(parse, text, words):
    with pytest.raises(InvalidInput, match=words):
        parse(text)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("22:00", "2027-03-27T22:00+01:00"),
        ("06:00", "2027-03-28T06:00+02:00"),
        ("Tomorrow 22:00", "2027-03-28T22:00+02:00"),
        ("+24h", "2027-03-28T13:00+02:00"),
        ("2027-07-01T08:00", "2027-07-01T08:00+02:00"),
        ("2027-07-01t08:00z", "2027-07-01T08:00+00:00"),
    ],
)
def test_moments_on_the_eve_of_daylight_saving(text, moment):
    now = datetime(2027, 3, 27, 12, tzinfo=BERLIN).timestamp()
    assert parse_moment(text, now, BERLIN) == datetime.fromisoformat(moment).timestamp()
