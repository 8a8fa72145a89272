from datetime import datetime
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maxrm.model.errors import InvalidInput
from maxrm.model.options.cron_syntax import (
    describe,
    find_zone,
    format_in_zone,
    moments,
    plain_expression,
)

BERLIN = "Europe/Berlin"
SPRING, AUTUMN = "2027-03-28", "2027-10-31"


def unix(text, zone=BERLIN):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp()


def on_day(expression, day, zone=BERLIN):
    texts = (format_in_zone(at, zone) for at in moments(expression, zone, unix(day, zone) - 1))
    return [text[11:] for text in takewhile(lambda text: text.startswith(day), texts)]


def test_a_time_in_the_spring_gap_comes_once_just_after_it():
    assert on_day("1 2 * * *", SPRING) == on_day("1,31 2 * * *", SPRING) == ["03:00:00+02:00"]
    assert len(on_day("*/15 * * * *", SPRING)) == 92


def test_a_time_in_the_repeated_autumn_hour_comes_once_and_an_interval_goes_on():
    assert on_day("30 2 * * *", AUTUMN) == ["02:30:00+02:00"]
    assert len(set(on_day("*/15 * * * *", AUTUMN))) == 100


def test_asking_within_the_repeated_hour_gives_no_moment_of_the_past():
    second_pass = unix(f"{AUTUMN}T02:10") + 3600
    assert next(moments("30 2 * * *", BERLIN, second_pass)) == unix("2027-11-01T02:30")


@pytest.mark.parametrize(
    "zone, day", [(BERLIN, SPRING), (BERLIN, AUTUMN), ("America/Santiago", "2027-09-05")]
)
@pytest.mark.parametrize("expression", ["*/20 * * * *", "30 0-3 * * *", "0 */2 * * *", "@daily"])
@settings(max_examples=15, derandomize=True, deadline=None)
@given(offset_s=st.integers(-7200, 5 * 3600))
def test_the_moments_do_not_depend_on_when_one_asks(zone, day, expression, offset_s):
    asked_at = unix(day, zone) + offset_s
    later = (at for at in moments(expression, zone, asked_at - 86_400) if at > asked_at)
    assert list(islice(moments(expression, zone, asked_at), 4)) == list(islice(later, 4))


@pytest.mark.parametrize(
    "weekdays, days",
    [
        ("Mon-Sun", [1, 2, 3, 4, 5, 6, 7]),
        ("fri-SUN", [5, 6, 7]),
        ("6-0", [6, 7]),
        ("7", [7]),
        ("0", [7]),
        ("sun-sun", [7]),
        ("Sun-Tue", [1, 2, 7]),
        ("mon-sun/3", [1, 4, 7]),
        ("Tues,thursday", [2, 4]),
    ],
)
def test_days_are_named_in_any_case_and_sunday_is_at_either_end(weekdays, days):
    first = moments(f"0 0 * mAr {weekdays}", "UTC", unix("2027-01-01"))
    week = takewhile(lambda at: at < unix("2027-03-08", "UTC"), first)
    assert [int(format_in_zone(at, "UTC")[8:10]) for at in week] == days


@pytest.mark.parametrize(
    "expression, words",
    [
        ("61 * * * *", "the minute of"),
        ("0 22-2 * * *", "low to high"),
        ("0 0 30 2 *", "a day that the month has"),
        ("0 0 */31 2 1#5", "never comes"),
        ("*/0 * * * *", "the minute of"),
        ("* * *", "in quotes"),
        ("", "not a cron expression"),
        ("@often", "@hourly"),
        ("@reboot", "does not boot"),
        ("0 0 * * 5L/2", "5L/2"),
        ("0 0 * * ²L", "day-of-week"),
    ],
)
def test_a_wrong_expression_is_refused_with_the_cause(expression, words):
    with pytest.raises(InvalidInput, match=words):
        plain_expression(expression)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.from_regex(r"(\*|L|[1-7])([-/,#](L|[1-7])){0,2}", fullmatch=True), max_size=3))
def test_whatever_is_accepted_can_be_put_into_words(fields):
    try:
        expression = plain_expression(" ".join(["*"] * (5 - len(fields)) + fields))
    except InvalidInput:
        return
    assert describe(expression).startswith("Every minute")


def test_zones_are_found_in_any_case_and_never_as_paths():
    assert find_zone("europe/berlin").key == BERLIN
    with pytest.raises(InvalidInput, match="did you mean Europe/Berlin"):
        find_zone("Berlin")
    for name in ("", "Europe", "../../etc/passwd", "/etc/localtime", "tzdata.zi", "\udcff"):
        with pytest.raises(InvalidInput, match="not a time zone"):
            find_zone(name)
