import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from maxrm.client.replay.forecasts import ForecastReplay
from maxrm.formats.trace import read_load_trace, read_presence_trace
from maxrm.model.errors import InvalidInput
from maxrm.model.forecast import at_horizon
from maxrm.monitor_master.curves import ClassCurves
from maxrm.monitor_master.replay_scores import score_load, score_presence
from tests.monitor_master.curves.synthetic import (
    DAY,
    HOUR,
    MONDAY,
    desk,
    feed,
    load,
    times,
    write_trace,
)
from tests.traces import beginning, real


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.csv"


@pytest.fixture
def berlin(monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    time.tzset()
    yield ZoneInfo("Europe/Berlin")
    monkeypatch.undo()
    time.tzset()


def numbers(path, metric):
    return [values for _, _, values in ForecastReplay(path, metric)]


@real
@pytest.mark.parametrize(("name", "most"), [("bitbrains", 0.425), ("azure", 0.36)])
def test_cpu_forecasts_keep_their_accuracy_on_ten_days_of_real_hosts(path, name, most):
    score = ForecastReplay(beginning(f"{name}-cpu.csv.gz", 10 * 288, path)).score()
    assert score.error_ratio <= most
    assert 0.87 <= score.coverage <= 0.94


@real
def test_presence_forecasts_keep_their_skill_on_twelve_weeks_of_real_desks(path):
    weeks = beginning("office-presence.csv.gz", 12 * 7 * 96, path)
    assert ForecastReplay(weeks, "presence").score().skill >= 0.54


@pytest.mark.parametrize(("period_s", "horizon_s"), [(120, 900), (420, HOUR), (HOUR, 4 * HOUR)])
def test_the_bound_is_calibrated_at_other_periods_and_with_gaps(path, period_s, horizon_s):
    at = times(11 if period_s < 300 else 14, period_s)
    hosts = {f"h{n}": load(at, desk(at, n), n) for n in range(6)}
    hosts["h0"][np.random.default_rng(0).random(len(at)) < 0.1] = np.nan
    hosts["h1"][(at > MONDAY + 8 * DAY) & (at < MONDAY + 10 * DAY)] = np.nan
    score = ForecastReplay(write_trace(path, at, hosts), "cpu", horizon_s).score()
    assert score.error_ratio < 0.9
    assert 0.87 <= score.coverage <= 0.94


@pytest.mark.parametrize("metric", ["cpu", "memory", "presence"])
def test_later_rows_never_change_earlier_forecasts(path, metric):
    at = times(3, 900)
    hosts = {str(n): desk(at, n) if metric == "presence" else load(at, desk(at), n) for n in (1, 2)}
    whole = numbers(write_trace(path, at, hosts), metric)
    part = numbers(write_trace(path, at[:141], {h: v[:141] for h, v in hosts.items()}), metric)
    assert whole[: 2 * 141] == part


def test_the_replay_says_what_the_live_curves_would(path):
    at = times(2, 300)
    there = desk(at)
    cpu = load(at, there).round(2)
    outlook = feed(ClassCurves(), "a", at, cpu, cpu, there).outlook("a", at[-1])
    write_trace(path, at, {"a": cpu})
    for metric, fields in [
        ("cpu", [outlook.cpu_percent, outlook.cpu_upper_percent]),
        ("memory", [outlook.memory_percent, outlook.memory_upper_percent]),
    ]:
        live = [at_horizon(field, HOUR) for field in fields]
        assert numbers(path, metric)[-1] == pytest.approx(live, abs=1e-3)
    replayed = numbers(write_trace(path, at, {"a": there}), "presence")
    assert replayed[-1] == pytest.approx([at_horizon(outlook.p_return, HOUR)], abs=1e-3)
    assert 0.8 < np.array(replayed)[there].mean() < 1


def test_every_way_to_write_the_time_agrees_across_daylight_saving(path, berlin):
    at = times(4, 900, datetime(2027, 10, 29, tzinfo=UTC).timestamp())
    hosts = {"a": desk(at, zone=berlin, days=range(7))}
    results = [
        numbers(write_trace(path, at, hosts, label), "presence")
        for label in (
            lambda t: str(int(t)),
            lambda t: datetime.fromtimestamp(t, berlin).isoformat(),
            lambda t: datetime.fromtimestamp(t, berlin).strftime("%F %T"),
            lambda t: datetime.fromtimestamp(t, UTC).strftime("%FT%TZ"),
        )
    ]
    assert read_presence_trace(path).times == at.tolist()
    assert results[0] == results[2] == results[3]
    # With offsets, a change is not known until a row shows it.
    assert np.array(results[1]) == pytest.approx(np.array(results[0]), abs=0.05)


def test_load_scores_are_those_worked_out_by_hand(path):
    at = times(8, HOUR)
    trace = read_load_trace(write_trace(path, at, {"a": at // HOUR % 2 * 10, "flat": at * 0}))
    score = score_load(trace, HOUR, np.broadcast_to([5.0, 6.0], (len(at), 2, 2)))
    assert (score.hosts, score.forecasts, score.error_ratio) == (1, 23, pytest.approx(0.5))
    assert score.coverage == pytest.approx(11 / 23)


def test_presence_scores_are_those_worked_out_by_hand(path):
    at = times(17, HOUR)
    trace = read_presence_trace(write_trace(path, at, {"a": at // HOUR % 3 == 2}))
    score = score_presence(trace, HOUR, np.full((len(at), 1, 1), 1.0))
    assert (score.forecasts, score.brier) == (48, 0.5)
    assert score.skill == pytest.approx(-1, abs=0.02)


@pytest.mark.parametrize(("horizon_s", "cause"), [(HOUR, "warm-up of 7d"), (60, "every 15m")])
def test_a_trace_that_cannot_be_scored_says_why(path, horizon_s, cause):
    at = times(1, 900)
    with pytest.raises(InvalidInput, match=cause):
        ForecastReplay(write_trace(path, at, {"a": at % 7}), "cpu", horizon_s).score()
