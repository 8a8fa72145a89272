import time

import pytest

from maxrm.model.errors import InvalidInput
from maxrm.model.pools.config import OwnerConfig
from maxrm.model.pools.lending import Lending, parse_hours
from maxrm.monitor_slave.metrics.displays import Display
from maxrm.monitor_slave.metrics.load import memory_shortage
from maxrm.monitor_slave.owner.logind import LoginSession
from maxrm.monitor_slave.owner.presence import (
    InputHistory,
    SustainedCondition,
    WatchedDesktop,
    judge_desktops,
)

OLGA = LoginSession(1000, "olga", display=":0", hints=True)


def visit(*times, whole=True):
    visits = InputHistory()
    for at in times:
        visits.note(at, 600, whole=whole)
    return visits.ends_at(600)


def test_a_brief_touch_is_over_before_the_default_grace_time():
    assert visit(1000, 1003) - 1000 < OwnerConfig().grace_s


def test_longer_input_or_a_second_touch_keeps_the_host_for_the_whole_idle_time():
    assert visit(1000, 1011) == 1611
    assert visit(1000, 1200) == 1800
    assert visit(1000, 1011, 5000) == 5060


def test_input_whose_start_was_not_seen_is_no_mere_touch():
    assert visit(1000, whole=False) == 1600


@pytest.mark.parametrize(
    ("sessions", "displays", "watches", "state", "sensor"),
    [
        ([], [], [], "absent", "terminal"),
        ([OLGA._replace(graphical=False)], [], [], "absent", "terminal"),
        ([OLGA], [Display(":0", 0)], [], "present", "logind"),
        ([OLGA._replace(active=False)], [Display(":0", 0)], [], "absent", "logind"),
        ([OLGA._replace(hints=False)], [], [], "unknown", "none"),
        ([OLGA], [Display(":0", 0)], [WatchedDesktop("x11", ":0", None)], "absent", "x11"),
        (
            [OLGA],
            [],
            [WatchedDesktop("gnome", "/run/user/1000/wayland-0", 1000)],
            "absent",
            "gnome",
        ),
        ([OLGA], [], [WatchedDesktop("x11", ":7", 1001)], "present", "logind+x11"),
        ([OLGA._replace(locked=True)], [Display(":1", 1001)], [], "unknown", "logind"),
        ([], [Display(":0", None)], [WatchedDesktop("x11", ":1", None)], "unknown", "x11"),
    ],
)
def test_each_desktop_is_judged_by_its_best_sensor(sessions, displays, watches, state, sensor):
    finding, used = judge_desktops(sessions, displays, watches)
    assert (finding.state, used) == (state, sensor)


def test_one_spike_of_load_is_not_an_owner():
    load = SustainedCondition()
    for at, busy in enumerate([True, False, True]):
        load.note(busy, at)
        assert not load.counts(at, 60)
    load.note(True, 3)
    assert load.counts(62, 60) and not load.counts(64, 60)


@pytest.mark.parametrize(
    ("total", "available", "stalled", "short"),
    [
        (8000, 300, 0, True),
        (8000, 1000, 0, False),
        (8000, 1000, 25, True),
        (8000, 5000, 25, False),
        (512_000, 10_000, 0, False),
    ],
)
def test_memory_is_short_when_little_is_left_or_the_host_stalls(total, available, stalled, short):
    assert bool(memory_shortage(total, available, stalled)) is short


@pytest.mark.parametrize(
    "text",
    [
        "mon-fri 09:00-18:00",
        " Monday - Friday 9-18",
        "weekdays 9:00\N{EN DASH}18:00",
        "mon-wed, thurs,fri 9-18",
    ],
)
def test_hours_are_read_as_people_write_them(text):
    assert parse_hours(text) == [(day * 1440 + 540, 540) for day in range(5)]


@pytest.mark.parametrize("text", ["", "t 9-18", "mon 9-9", "mon 25-26", "9:60-10", "mon 9", "a,"])
def test_hours_that_make_no_sense_are_refused(text):
    with pytest.raises(InvalidInput):
        parse_hours(text)


def test_kept_hours_run_over_midnight_and_the_end_of_the_week():
    lending = Lending(keep_hours=("sun 22:00-06:00", "fri-sat"))

    def kept(day, hour):  # 1 March 2027 is a Monday
        return lending.kept_at(time.mktime((2027, 3, day, hour, 0, 0, 0, 0, -1)))

    assert [kept(1, 5), kept(1, 6), kept(7, 21)] == ["sun 22:00-06:00", None, None]
    assert [kept(4, 23), kept(5, 0), kept(6, 23)] == [None, "fri-sat", "fri-sat"]
