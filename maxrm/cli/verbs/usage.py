import click

from maxrm.cli.options import periods
from maxrm.cli.output import json_option, print_json, print_table, printable
from maxrm.client import Client, InvalidInput, Usage, UsageRow, usage
from maxrm.model.units import format_size

_FIGURES = ("JOBS", "CPU H", "WALL H", "NORM CPU H", "NORM WALL H", "PEAK MEMORY")


@click.command("usage")
@click.option(
    "--by",
    multiple=True,
    metavar="WHAT,...",
    help="Group by user (the default), account, host, department, and day, week, month or year.",
)
@periods.since_option
@periods.until_option
@click.option("--user", help="Only this user's jobs.")
@click.option("--account", help="Only what was charged to this account.")
@click.option("--host", help="Only what ran on this host.")
@click.option("--department", help="Only what ran on the hosts that this department lends.")
@json_option
@periods.csv_option
def command(
    by: tuple[str, ...],
    since: float | None,
    until: float | None,
    as_json: bool,
    as_csv: bool,
    **only: str | None,
) -> None:
    """Show the CPU time, wall time, memory and cost of jobs, running ones included."""
    periods.one_format(as_json, as_csv)
    try:
        grouping = usage.dimensions(",".join(by or ["user"]).split(","))
    except InvalidInput as error:
        raise click.UsageError(str(error)) from None
    with Client() as client:
        found = client.usage(grouping, since=since, until=until, **only)
    if as_json:
        print_json(found)
    elif as_csv:
        print(usage.as_csv(found), end="")
    else:
        _print(found)


def _print(found: Usage) -> None:
    fields, money = usage.label_fields(found), found.currency
    rows = [(*(getattr(row, field) for field in fields), *_figures(row)) for row in found.rows]
    total = ("total", *[""] * (len(fields) - 1), *_figures(found.total))
    headings = (*map(str.upper, found.by), *_FIGURES, printable(f"COST {money}"))
    print_table(headings, [*rows, total])
    if found.budgets:
        print()
        print_table(
            ("ACCOUNT", "MONTH", "SPENT", "BUDGET"),
            ((b.account, b.month, f"{b.spent:.2f}", f"{b.budget:.2f}") for b in found.budgets),
        )


def _figures(row: UsageRow) -> tuple[object, ...]:
    times = (row.cpu_s, row.wall_s, row.normalised_cpu_s, row.normalised_wall_s)
    return row.jobs, *map(periods.hours, times), format_size(row.peak_memory_mib), f"{row.cost:.2f}"
