from datetime import UTC

import msgspec
import pytest

from maxrm.model.errors import InvalidInput, NewerFormat
from maxrm.monitor_master.curves import ClassCurves, storage
from tests.monitor_master.curves.synthetic import DAY, MONDAY, desk, feed, load, times


def live(curves, at, host="a"):
    there = desk(at)
    return feed(curves, host, at, load(at, there), 30.0, there)


def test_a_restart_in_the_middle_of_a_bin_changes_nothing():
    at = times(2, 60)
    first = live(ClassCurves(UTC), at[:2002])
    second = ClassCurves.load(first.dump(), UTC)
    assert live(second, at[2002:]).forecast("a", at[-1]) == live(first, at[2002:]).forecast(
        "a", at[-1]
    )


def test_a_host_takes_under_8_kb_however_long_it_is_watched():
    curves = live(ClassCurves(UTC), times(1, 300))
    alone = len(curves.dump())
    live(curves, times(10, 900), "ws-17.example.org")
    assert len(curves.dump()) - alone <= 8 * 1024
    curves.forget("ws-17.example.org")
    assert (curves.hosts(), len(curves.dump())) == (["a"], alone)


def test_the_record_sizes_are_those_of_this_version():
    sizes = [len(bytes(part.template)) for part in storage.parts(ClassCurves()).values()]
    assert (storage.VERSION, sizes) == (1, [2872, 1722, 108, 108, 516, 1920, 640])


def test_more_hosts_than_one_batch_each_keep_their_own_curve():
    curves = ClassCurves(UTC)
    for now in times(1 / 24, 60).tolist():
        for number in range(300):
            curves.observe(str(number), now, number / 3, None, None)
    ahead = [curves.outlook(str(number), now).cpu_percent[0] for number in (0, 150, 299)]
    assert ahead == pytest.approx([0, 50, 299 / 3], abs=1)


def test_a_newer_format_is_refused():
    with pytest.raises(NewerFormat, match="upgrade"):
        ClassCurves.load(msgspec.msgpack.encode({"version": storage.VERSION + 1, "new": []}))


def test_damage_is_noticed():
    data = live(ClassCurves(UTC), times(0.1, 300, MONDAY + DAY)).dump()
    flipped = data[:500] + bytes([data[500] ^ 1]) + data[501:]
    for damaged in (b"", b"junk", data[:-1], flipped):
        with pytest.raises(InvalidInput, match="damaged"):
            ClassCurves.load(damaged)
