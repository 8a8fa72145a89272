import csv
import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from maxrm.cli.verbs.forecast import print_forecast
from maxrm.monitor_master.curves import ClassCurves
from tests.monitor_master.curves.synthetic import desk, feed, load, times, write_trace
from tests.rig import eventually


def forecast(*words):
    command = [Path(sys.executable).with_name("maxrm"), "forecast", *words]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("metric", "columns"), [("cpu", ["expected", "upper90"]), ("presence", ["p_present"])]
)
def test_a_replay_prints_a_row_for_each_row_and_host_with_the_time_as_given(
    tmp_path, metric, columns
):
    labels = ["2027-01-04 09:00+01:00", "2027-01-04T08:15:00Z"]
    path = tmp_path / "trace.csv"
    path.write_text(f'time,"a,b",=1+1\n{labels[0]},1,\n{labels[1]},,0\n')
    done = forecast("--replay", path, "--metric", metric, "--horizon", "1h")
    header, *rows = csv.reader(done.stdout.splitlines())
    assert header == ["time", "host", *columns]
    assert [row[:2] for row in rows] == [[t, host] for t in labels for host in ("a,b", "'=1+1")]
    assert all(float(cell) >= 0 for row in rows for cell in row[2:])


def test_scores_are_printed_as_text_or_json(tmp_path):
    at = times(9, 3600)
    path = write_trace(tmp_path / "trace.csv", at, {"a": load(at, desk(at))})
    score = json.loads(forecast("--replay", path, "--score", "--json").stdout)
    lines = dict(map(str.split, forecast("--replay", path, "--score").stdout.splitlines()))
    assert list(score) == ["hosts", "forecasts", "error_ratio", "coverage"]
    assert {name: float(value) for name, value in lines.items()} == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "either a HOST or --replay"),
        (["a", "--score"], 2, "go with --replay"),
        (["--replay", "absent.csv", "--horizon", "60"], 2, "ambiguous"),
        (["--replay", "absent.csv"], 1, "absent.csv: cannot be read"),
    ],
)
def test_wrong_use_is_explained(words, status, message):
    done = forecast(*words)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_a_host_is_described_in_words_and_charts_with_its_pattern_only_if_allowed(capsys):
    at = times(14, 1800)
    there = desk(at)
    shown = feed(ClassCurves(UTC), "a", at, load(at, there), 30.0, there).forecast("a", at[-1])
    print_forecast(shown)
    text = capsys.readouterr().out
    assert "Busy by day, from 09:00 to 17:00, Monday to Friday" in text
    assert "OWNER RETURNS" in text
    assert "Sun " + "▁" * 48 in text
    chart = next(line for line in text.splitlines() if line.startswith("mean "))
    yesterday, tomorrow = chart[5:].split("|")
    assert max(yesterday) < "▄" < max(tomorrow)
    print_forecast(shown.without_presence())
    assert "owner" not in capsys.readouterr().out.lower()


def test_a_live_host_has_a_forecast(embedded):
    embedded.submit("--", "true")
    host = eventually(lambda: embedded.json("hosts"), "a host")[0]["name"]
    eventually(lambda: embedded.json("forecast", host)["observed_s"] > 0, "two samples")
    shown = embedded.json("forecast", host)
    assert len(shown["outlook"]["cpu_percent"]) == len(shown["horizons_s"])
    assert datetime.fromisoformat(shown["made_at"]).tzinfo
    assert f"{host}: watched for" in embedded.maxrm("forecast", host).stdout
