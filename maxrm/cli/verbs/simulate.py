import sys
from typing import Any, get_args

import click

from maxrm.cli.options.values import DURATION
from maxrm.cli.output import json_option, jsonable, print_json, print_table, warn
from maxrm.client import Client
from maxrm.client.replay.simulation import simulate
from maxrm.model.pools.simulation import GuestMode, SimulationResult
from maxrm.model.units import format_duration
from maxrm.system.threads import keep_to_one_thread


@click.command("simulate")
@click.argument("log", required=False)
@click.option("--history", is_flag=True, help="Replay this pool's own jobs instead of a LOG.")
@click.option("--cpus", type=click.IntRange(1, 1_000_000), help="Of the host; default: the log's.")
@click.option("--policy", default="default", help="default, fcfs, sjf, ljf, easy or a plug-in.")
@click.option("--presence", metavar="FILE", help="A trace of owners; each of its desks is a host.")
@click.option(
    "--guests",
    type=click.Choice(get_args(GuestMode)),
    help="When the owner is back, jobs move, stay frozen (the default) or start again.",
)
@click.option("--idle", "idle_s", type=DURATION, help="Lend a desk after this long.")
@click.option("--grace", "grace_s", type=DURATION, help="Move or kill a guest after this long.")
@click.option("--nodes", type=click.IntRange(1, 10_000), help="Give each job this many desks.")
@click.option("--no-prediction", is_flag=True, help="Schedule without the owners' curves.")
@json_option
def command(
    log: str | None, history: bool, no_prediction: bool, as_json: bool, **options: Any
) -> None:
    """Run the scheduler over LOG, which is in the Standard Workload Format."""
    keep_to_one_thread()
    if history == (log is not None):
        raise click.UsageError("give either a LOG or --history")
    given = {name: value for name, value in options.items() if value is not None}
    if "presence" not in given and (no_prediction or given.keys() - {"cpus", "policy"}):
        raise click.UsageError(
            "--nodes, --guests, --idle, --grace and --no-prediction need --presence"
        )
    with click.progressbar(length=1000, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:

        def progress(share: float) -> None:
            bar.update(int(share * 1000) - bar.pos)

        result = simulate(log or Client(), prediction=not no_prediction, progress=progress, **given)
    if result.skipped:
        warn(f"{result.skipped} jobs are left out: they never ran, or are wider than the host")
    if as_json:
        plain = jsonable(result)
        owners = plain.pop("owners") or {}
        print_json(plain | owners)
    else:
        print_table(("MEASURE", "VALUE"), _rows(result))


def _rows(result: SimulationResult) -> list[tuple[str, object]]:
    rows: list[tuple[str, object]] = [
        ("policy", result.policy),
        ("jobs", result.jobs),
        ("mean wait", format_duration(result.mean_wait_s)),
        ("longest wait", format_duration(result.max_wait_s)),
        ("mean bounded slowdown", f"{result.mean_bounded_slowdown:.1f}"),
        ("utilisation", f"{result.utilisation:.1%}"),
    ]
    if owners := result.owners:
        rows += [
            ("unfinished jobs", result.unfinished),
            ("useful work", f"{owners.useful_work_h:.0f} CPU hours"),
            ("lost work", f"{owners.lost_work_h:.0f} CPU hours"),
            ("frozen", f"{owners.frozen_h:.0f} CPU hours"),
            ("moves", owners.moves),
            ("disturbed owners", f"{owners.disturbed_owners} of {owners.owner_returns} returns"),
        ]
    return rows
