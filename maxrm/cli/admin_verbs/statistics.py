import click

from maxrm.cli.options import periods
from maxrm.cli.options.values import DURATION
from maxrm.cli.output import json_option, print_json, print_table
from maxrm.client import Client, StatisticsRow, usage
from maxrm.model.units import format_duration, format_moment

_HEADINGS = (
    "FROM", "USED", "HARVESTED H", "STARTS", "MEAN WAIT", "EVICTIONS", "MOVES", "SAVED H", "LOST H"
)  # fmt: skip


@click.command("statistics")
@periods.since_option
@periods.until_option
@click.option("--step", "step_s", type=DURATION, help="The length of a row, such as 1h.")
@json_option
@periods.csv_option
def command(
    since: float | None, until: float | None, step_s: float | None, as_json: bool, as_csv: bool
) -> None:
    """Show utilisation, harvested hours, waits, evictions and saved work over time."""
    periods.one_format(as_json, as_csv)
    with Client() as client:
        found = client.statistics(since=since, until=until, step_s=step_s)
    if as_json:
        print_json(found)
    elif as_csv:
        print(usage.as_csv(found), end="")
    else:
        rows = [(format_moment(row.start_at), *_figures(row)) for row in found.rows]
        print_table(_HEADINGS, [*rows, ("total", *_figures(found.total))])


def _figures(row: StatisticsRow) -> tuple[object, ...]:
    return (
        None if row.utilisation is None else f"{row.utilisation:.0%}",
        periods.hours(row.harvested_cpu_s),
        row.starts,
        None if row.mean_wait_s is None else format_duration(row.mean_wait_s),
        row.evictions,
        row.migrations,
        periods.hours(row.saved_s),
        periods.hours(row.lost_s),
    )
