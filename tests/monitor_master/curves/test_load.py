import math
from datetime import UTC

import numpy as np
import pytest

from maxrm.model.forecast import HORIZONS_S, at_horizon
from maxrm.monitor_master.curves import ClassCurves
from tests.monitor_master.curves.synthetic import DAY, HOUR, MONDAY, WEEK, feed, load, times

END = MONDAY + 3 * WEEK


def office_hours(at, hours=(9, 17)):
    hour = (at - MONDAY) % DAY / HOUR
    return (hour >= hours[0]) & (hour < hours[1]) & ((at - MONDAY) % WEEK < 5 * DAY)


def work(curves, at, host="a", hours=(9, 17)):
    busy = office_hours(at, hours)
    return feed(curves, host, at, load(at, busy), load(at, busy, 1, 20, 60, 1))


@pytest.fixture(scope="module")
def saved():
    return work(ClassCurves(UTC), times(21, 900)).dump()


@pytest.fixture
def curves(saved):
    return ClassCurves.load(saved, UTC)


def cpu(curves, now, horizon_s=HOUR, host="a"):
    return at_horizon(curves.outlook(host, now).cpu_percent, horizon_s)


def test_a_pool_with_no_history_gives_mild_priors():
    outlook = ClassCurves(UTC).outlook("a", MONDAY)
    assert set(outlook.cpu_percent) == {10}
    assert all(10 < upper < 30 for upper in outlook.cpu_upper_percent)
    assert 0.05 < at_horizon(outlook.p_return, HOUR) < 0.4
    assert len(outlook.p_leave) == len(HORIZONS_S)


def test_the_morning_rise_is_expected_on_a_monday_but_not_on_a_saturday(curves):
    work(curves, times(8.9 / 24, 900, END))
    monday = curves.outlook("a", END + 8.75 * HOUR)
    assert 30 < at_horizon(monday.cpu_percent, 4 * HOUR) < 50
    assert 40 < at_horizon(monday.memory_percent, 4 * HOUR) < 65
    work(curves, times(5, 900, END + 9 * HOUR))
    saturday = cpu(curves, END + 5 * DAY + 8.75 * HOUR, 4 * HOUR)
    assert saturday < at_horizon(monday.cpu_percent, 4 * HOUR) / 2


def test_a_new_host_starts_from_the_curves_of_its_class(curves):
    feed(curves, "new", times(1 / 24, 300, END + 8 * HOUR), cpu=5.0)
    assert cpu(curves, END + 8.95 * HOUR, 4 * HOUR, "new") > 25
    assert "going by its class. Busy by day" in curves.forecast("new", END).load_words


def test_a_burst_shows_before_its_bin_closes_and_matters_less_further_ahead():
    at = times(1, 30)
    curves = feed(ClassCurves(UTC), "a", at, load(at, np.zeros(len(at), bool), noise=1))
    before = cpu(curves, at[-1], 60)
    feed(curves, "a", at[-1] + np.arange(30, 240, 30), cpu=95.0)
    now = at[-1] + 210
    assert cpu(curves, now, 60) > before + 10
    assert cpu(curves, now, DAY) < cpu(curves, now, 60)


def test_changed_habits_replace_the_old_ones(curves):
    work(curves, times(35, 1800, END), hours=(1, 6))
    words = curves.forecast("a", END + 5 * WEEK).load_words
    assert words.startswith("Busy at night, from 01:00 to 06:00, Monday to Friday")


def test_a_host_that_fell_silent_is_expected_to_keep_its_usual_hours(curves):
    feed(curves, "a", times(2 / 24, 900, END), cpu=100.0)
    assert cpu(curves, END + WEEK + 3 * HOUR) < 15
    assert cpu(curves, END + WEEK + 11 * HOUR) > 30


@pytest.mark.parametrize("jump_s", [-400 * DAY, -HOUR, 30 * DAY, 4000 * DAY])
def test_a_clock_that_is_wrong_for_an_hour_does_no_harm(saved, curves, jump_s):
    feed(curves, "a", times(1 / 24, 900, END + jump_s), cpu=5.0)
    untouched = ClassCurves.load(saved, UTC)
    for each in (curves, untouched):
        work(each, times(8.9 / 24, 900, END))
    now = END + 8.75 * HOUR
    assert curves.outlook("a", now).cpu_percent == pytest.approx(
        untouched.outlook("a", now).cpu_percent, abs=2
    )


def test_impossible_samples_are_ignored(curves):
    before = curves.outlook("a", END)
    for value in (math.nan, math.inf, -1.0, 1e30):
        curves.observe("a", END - 900, value, value, None)
        curves.observe("a", value, 5.0, 5.0, True)
    assert curves.outlook("a", END) == before


@pytest.mark.parametrize("seed", range(4))
def test_wild_samples_always_give_an_ordered_and_finite_outlook(seed):
    random = np.random.default_rng(seed)
    curves, now = ClassCurves(UTC), MONDAY
    for _ in range(400):
        now += float(random.choice([0, 1e-3, 5, 300, 300, 900, -700, DAY, -DAY]))
        load_, memory = random.choice([0, 1e-9, 3, 100, 25_600], 2).tolist()
        host, present = str(random.integers(2)), [True, False, None][random.integers(3)]
        curves.observe(host, now, load_, memory, present)
        outlook = curves.outlook(host, now)
        assert np.all(np.diff([[0] * len(HORIZONS_S), outlook.cpu_percent], axis=0) >= 0)
        assert np.all(np.array(outlook.cpu_upper_percent) >= outlook.cpu_percent)
        assert np.all(np.array(outlook.memory_upper_percent) >= outlook.memory_percent)
        for chances in (outlook.p_return, outlook.p_leave):
            assert np.all(np.diff([0, *chances, 1]) >= 0)
    assert all(math.isfinite(point.cpu_upper_percent) for point in curves.forecast("0", now).ahead)


def test_the_forecast_rolls_up_two_days_without_gaps_and_draws_the_next_one(curves):
    feed(curves, "a", times(1 / 24, 900, END + 5 * HOUR), cpu=7.0, memory=21.0)
    forecast = curves.forecast("a", END + 6 * HOUR)
    hours = [(point.starts_at - END) / HOUR for point in forecast.recent]
    assert hours == [*range(-41, 0), 5]
    last = forecast.recent[-1]
    assert (last.cpu_percent, last.memory_percent) == (7, 21)
    assert last.cpu_fitted_percent == pytest.approx(5, abs=4)
    noon, midnight = forecast.ahead[6], forecast.ahead[18]
    assert noon.starts_at == END + 12 * HOUR
    assert midnight.cpu_upper_percent < 35 < noon.cpu_percent < noon.cpu_upper_percent
