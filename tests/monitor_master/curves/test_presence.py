from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from maxrm.model.forecast import at_horizon
from maxrm.monitor_master.curves import ClassCurves, next_quiet_start
from tests.monitor_master.curves.synthetic import DAY, HOUR, MONDAY, WEEK, desk, feed, load, times

END = MONDAY + 4 * WEEK


def trained(weeks=4, period_s=900, zone=UTC, start=MONDAY, **habits):
    at = times(7 * weeks, period_s, start)
    return feed(ClassCurves(zone), "a", at, present=desk(at, zone=zone, **habits))


@pytest.fixture(scope="module")
def saved():
    return trained(period_s=60).dump()


@pytest.fixture
def curves(saved):
    return ClassCurves.load(saved, UTC)


def back(curves, now, within_s, host="a"):
    return at_horizon(curves.outlook(host, now).p_return, within_s)


def test_an_owner_is_expected_in_the_morning_and_not_at_night(curves):
    assert back(curves, END, 4 * HOUR) < 0.05
    assert back(curves, END, 12 * HOUR) > 0.7


def test_an_owner_who_left_on_friday_is_not_expected_until_monday(curves):
    at = times(4.75, 60, END)
    feed(curves, "a", at, present=desk(at, seed=2))
    assert back(curves, at[-1], 2 * DAY) < 0.4
    assert back(curves, at[-1], 4 * DAY) > 0.9


def test_a_short_absence_is_likelier_to_end_than_a_long_one(saved):
    chances = []
    for left_hour in (13.9, 10):
        at = times(14 / 24, 60, END)
        there = (at >= END + 9 * HOUR) & (at < END + left_hour * HOUR)
        chances.append(
            back(feed(ClassCurves.load(saved, UTC), "a", at, present=there), at[-1], HOUR)
        )
    assert chances[0] > 0.75
    assert chances[1] < chances[0] - 0.15


def test_an_owner_is_likelier_to_leave_at_five_than_at_ten(curves):
    morning, evening = (curves.outlook("b", END + hour * HOUR).p_leave for hour in (10, 16.5))
    assert at_horizon(evening, HOUR) > at_horizon(morning, HOUR) + 0.2


@pytest.mark.parametrize("period_s", [30, 300])
def test_chances_match_the_true_rates_at_any_sampling_period(period_s):
    at = times(21, period_s)
    changes = MONDAY + np.random.default_rng(0).exponential([2 * HOUR, HOUR], (400, 2)).cumsum()
    there = changes.searchsorted(at) % 2 == 1
    curves, chances = ClassCurves(UTC), {False: [], True: []}
    for hour, seen in zip(np.split(at, 21 * 24), np.split(there, 21 * 24), strict=True):
        feed(curves, "a", hour, present=seen)
        chances[seen[-1]].append(curves.predict_change("a", hour[-1], seen[-1], (HOUR,)))
    assert np.mean(chances[False][50:]) == pytest.approx(1 - np.exp(-0.5), abs=0.08)
    assert np.mean(chances[True][50:]) == pytest.approx(1 - np.exp(-1), abs=0.08)


def test_a_new_desk_starts_from_the_habits_of_its_class(curves):
    untaught = back(ClassCurves(UTC), END, 2 * HOUR, "new")
    night, morning = (back(curves, END + hour * HOUR, 2 * HOUR, "new") for hour in (1, 8))
    assert 1.5 * night < untaught < morning / 1.5
    assert curves.forecast("new", END).free_by_hour[0][11] < 0.5


def test_a_night_owl_is_told_apart_from_the_rest_of_the_class():
    at = times(28, 900)
    curves = ClassCurves(UTC)
    desks = {"a": desk(at, 1), "b": desk(at, 2), "owl": desk(at, 3, hours=(1, 7))}
    for row, now in enumerate(at.tolist()):
        for host, there in desks.items():
            curves.observe(host, now, None, None, bool(there[row]))
    assert back(curves, END, 4 * HOUR, "owl") > 0.6
    assert back(curves, END, 4 * HOUR, "a") < 0.3


def test_changed_hours_are_learned():
    at = times(42, 900, END)
    curves = feed(trained(), "a", at, present=desk(at, hours=(14, 22)))
    assert back(curves, at[-1], 12 * HOUR) < 0.3
    assert back(curves, at[-1], 16 * HOUR) > 0.7
    assert "from 14:00 to 22:00" in curves.forecast("a", at[-1]).presence_words


def test_habits_follow_the_wall_clock_across_daylight_saving():
    zone = ZoneInfo("Europe/Berlin")
    saturday = datetime(2027, 3, 27, 12, tzinfo=zone).timestamp()
    curves = trained(zone=zone, start=saturday - 4 * WEEK, days=range(7))
    feed(curves, "a", times(11 / 24, 900, saturday), present=np.arange(44) < 20)
    now = saturday + 11 * HOUR
    ten_on_sunday = datetime(2027, 3, 28, 10, tzinfo=zone).timestamp()
    assert ten_on_sunday - now == 10 * HOUR
    early, late = curves.predict_change("a", now, False, (7.5 * HOUR, 9.75 * HOUR))
    assert early < 0.15 < 0.7 < late
    assert curves.quiet_start(ten_on_sunday) == ten_on_sunday + 7 * HOUR


def test_time_away_survives_a_clock_set_back_and_a_gap_teaches_nothing(curves):
    away_s = curves.bins["a"].spell_s
    curves.observe("a", END - 2 * HOUR, None, None, False)
    assert curves.bins["a"].spell_s == away_s
    rates = curves.returning.by_host["a"].copy()
    curves.observe("a", END + 3 * WEEK, None, None, True)
    assert np.array_equal(curves.returning.by_host["a"], rates)


@pytest.mark.parametrize(
    ("habits", "words"),
    [
        ({}, "from 09:00 to 17:00, Monday to Friday"),
        ({"days": [6, 0, 1, 2, 3]}, "from 09:00 to 17:00, Sunday to Thursday"),
        ({"days": [1, 3], "hours": (22, 30)}, "from 22:00 to 06:00, on Tuesday and Thursday"),
        ({"days": []}, "hardly ever there"),
    ],
)
def test_the_owners_hours_are_put_in_words(habits, words):
    assert words in trained(**habits).forecast("a", END).presence_words


def test_the_pattern_can_be_hidden(curves):
    forecast = curves.forecast("a", END)
    assert forecast.free_by_hour[0][11] < 0.5 < forecast.free_by_hour[6][11]
    hidden = forecast.without_presence()
    assert hidden.free_by_hour is hidden.presence_words is hidden.owner_present is None
    assert hidden.outlook.p_return == hidden.outlook.p_leave == ()


def test_the_quiet_hours_begin_when_the_owners_go_home(curves):
    assert curves.quiet_start(END + 10.1 * HOUR) == END + 17 * HOUR
    assert curves.quiet_start(END + 23.1 * HOUR) == END + 23.1 * HOUR
    assert next_quiet_start([ClassCurves(UTC), curves], END + 10 * HOUR) == END + 17 * HOUR


def test_hosts_without_owners_get_quiet_hours_from_their_load():
    at = times(7, 900)
    curves = feed(ClassCurves(UTC), "a", at, load(at, desk(at, hours=(7, 20))), present=False)
    assert curves.quiet_start(END + 10 * HOUR) == END + 20 * HOUR


def test_there_are_no_quiet_hours_without_a_rhythm():
    at = times(7, 900)
    flat = feed(ClassCurves(UTC), "a", at, load(at, np.ones(len(at), bool)))
    assert flat.quiet_start(END) is None
    assert flat.forecast("a", END).load_words.startswith("No clear difference")
    assert trained(weeks=0.1).quiet_start(END) is None
    assert ClassCurves(UTC).quiet_start(END) is next_quiet_start([], END) is None
