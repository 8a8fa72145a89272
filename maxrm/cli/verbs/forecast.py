"""maxrm forecast: one host's curves, or the same curves run over a recorded trace."""

import csv
import sys
from collections.abc import Sequence
from datetime import datetime

import click

from maxrm.cli.output import json_option, jsonable, print_json, print_table, printable
from maxrm.client.replay.forecasts import METRICS, ForecastReplay
from maxrm.model.errors import InvalidInput
from maxrm.model.forecast import HORIZONS_S, HostForecast, at_horizon
from maxrm.model.units import format_duration, parse_duration
from maxrm.system.threads import keep_to_one_thread

_SHOWN_HORIZONS_S = (900, 3600, 4 * 3600, 12 * 3600, 86400)
_CHART_HOURS = 24


@click.command("forecast")
@click.argument("host", required=False)
@click.option("--replay", "path", metavar="FILE", help="Forecast over a CSV trace, with no pool.")
@click.option("--metric", type=click.Choice(METRICS), help="What the trace holds.  [default: cpu]")
@click.option("--horizon", metavar="DURATION", help="How far ahead to look.  [default: 1h]")
@click.option("--score", is_flag=True, help="Print the replay's scores instead of its forecasts.")
@json_option
def command(
    host: str | None,
    path: str | None,
    metric: str | None,
    horizon: str | None,
    score: bool,
    as_json: bool,
) -> None:
    """Show when HOST is busy and when its owner is there, or replay a trace."""
    horizon_s = None if horizon is None else _horizon_s(horizon)
    if path is not None and host is None:
        keep_to_one_thread()
        replay = ForecastReplay(path, metric or "cpu", horizon_s or 3600)
        (_print_score if score else _print_replay)(replay, as_json)
        return
    if host is None or path is not None:
        raise click.UsageError("give either a HOST or --replay FILE")
    if metric or score:
        raise click.UsageError("--metric and --score go with --replay FILE")
    if horizon_s and horizon_s > HORIZONS_S[-1]:
        raise click.UsageError(f"a host's outlook ends at {format_duration(HORIZONS_S[-1])}")
    from maxrm.client import Client

    forecast = Client().forecast(host)
    if as_json:
        print_json({**jsonable(forecast), "horizons_s": HORIZONS_S})
    else:
        print_forecast(forecast, (horizon_s,) if horizon_s else _SHOWN_HORIZONS_S)


def _horizon_s(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except InvalidInput as error:
        raise click.BadParameter(str(error), param_hint="--horizon") from None
    if seconds < 1:
        raise click.BadParameter("it must be at least 1s", param_hint="--horizon")
    return seconds


def _print_replay(replay: ForecastReplay, as_json: bool) -> None:
    names = ("time", "host", *replay.columns)
    if as_json:
        rows = ((time, host, *values) for time, host, values in replay)
        print_json([dict(zip(names, row, strict=True)) for row in rows])
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(names)
    for time, host, values in replay:
        # A spreadsheet would run a cell that starts like a formula.
        name = printable("'" + host if host[0] in "=+-@" else host)
        writer.writerow((time, name, *[f"{value:.4f}" for value in values]))


def _print_score(replay: ForecastReplay, as_json: bool) -> None:
    score = jsonable(replay.score())
    if as_json:
        print_json(score)
        return
    for name, value in score.items():
        print(f"{name:<12}{round(value, 4)}")


def print_forecast(forecast: HostForecast, horizons_s: Sequence[float] = _SHOWN_HORIZONS_S) -> None:
    if forecast.observed_s:
        print(f"{printable(forecast.host)}: watched for {format_duration(forecast.observed_s)}")
    else:
        print(f"{printable(forecast.host)}: not watched yet, so these are its class's curves")
    print(forecast.load_words)
    if forecast.presence_words:
        print(forecast.presence_words)
    print("", *_load_chart(forecast), "", sep="\n")
    _print_outlook(forecast, horizons_s)
    if forecast.free_by_hour:
        print("\nOwner there, by hour of the day\n    " + _ruler(range(24), 2))
        days = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
        for day, hours in zip(days, forecast.free_by_hour, strict=True):
            print(day, "".join(2 * _bar(1 - free) for free in hours))


def _print_outlook(forecast: HostForecast, horizons_s: Sequence[float]) -> None:
    outlook = forecast.outlook
    columns = {
        "CPU": outlook.cpu_percent,
        "CPU 90%": outlook.cpu_upper_percent,
        "MEMORY": outlook.memory_percent,
        "MEMORY 90%": outlook.memory_upper_percent,
    }
    if forecast.owner_present is not None:
        chances = outlook.p_leave if forecast.owner_present else outlook.p_return
        heading = "OWNER LEAVES" if forecast.owner_present else "OWNER RETURNS"
        columns[heading] = tuple(100 * chance for chance in chances)
    print_table(
        ["NEXT", *columns],
        [
            [
                format_duration(ahead_s),
                *(f"{at_horizon(v, ahead_s):.0f}%" for v in columns.values()),
            ]
            for ahead_s in horizons_s
        ],
    )


def _load_chart(forecast: HostForecast) -> list[str]:
    """The last day's CPU load and the next day's, one character for each step."""
    step_s = forecast.step_s
    now = int(forecast.made_at // step_s)
    measured = {int(point.starts_at // step_s): point.cpu_percent for point in forecast.recent}
    past = [measured.get(step) for step in range(now - _CHART_HOURS, now)]
    ahead = forecast.ahead[:_CHART_HOURS]
    top = max(10, *(value or 0 for value in past), *(point.cpu_upper_percent for point in ahead))
    hours = [
        datetime.fromtimestamp(step * step_s).hour
        for step in range(now - _CHART_HOURS, now + len(ahead))
    ]
    before = "".join(" " if value is None else _bar(value / top) for value in past)
    return [
        f"CPU without guests, 0 to {top:.0f}%: the last day | the next",
        f"mean {before}|" + "".join(_bar(point.cpu_percent / top) for point in ahead),
        f"90%  {' ' * len(past)}|" + "".join(_bar(p.cpu_upper_percent / top) for p in ahead),
        f"hour {_ruler(hours[: len(past)], 1):<{len(past)}}|{_ruler(hours[len(past) :], 1)}",
    ]


def _ruler(hours: Sequence[int], width: int) -> str:
    """Every sixth hour's number, under cells of `width` characters."""
    ruler = ""
    for cell, hour in enumerate(hours):
        if hour % 6 == 0 and cell * width + len(str(hour)) <= len(hours) * width:
            ruler = ruler.ljust(cell * width) + str(hour)
    return ruler


def _bar(share: float) -> str:
    bars = "▁▂▃▄▅▆▇█" if (sys.stdout.encoding or "").lower().startswith("utf") else "_.:-=+*#"
    return bars[min(max(int(share * len(bars)), 0), len(bars) - 1)]
