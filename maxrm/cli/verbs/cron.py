import shlex
import sys
import time
from collections.abc import Callable
from typing import Any, get_args

import click

from maxrm.cli.options.calendar_values import EXPRESSION, zone_option
from maxrm.cli.options.job_flags import Verb, job_flags, job_spec
from maxrm.cli.output import json_option, jsonable, print_json, print_message, print_table, warn
from maxrm.cli.verb_group import Group
from maxrm.client import Client, Cron, CronEntry, CronRun, CronSpec, InvalidInput
from maxrm.client.cron import complete_cron_spec
from maxrm.client.crontabs import CrontabEntry, read_crontab
from maxrm.client.time_zones import zone_name
from maxrm.model.cron import Missed, Overlap
from maxrm.model.options.cron_syntax import find_zone, format_in_zone
from maxrm.model.options.flags import Fields
from maxrm.model.units import parse_moment

_ONLY_ONCE = (
    "after", "after-any", "after-failure", "at", "deadline", "hold", "stage-in", "stage-out",
)  # fmt: skip
_ALL_RUNS = 1000


def _policy_options(missed: Missed | None, overlap: Overlap | None) -> Callable[[Verb], Verb]:
    if_missed = click.option(
        "--missed",
        type=click.Choice(get_args(Missed), case_sensitive=False),
        default=missed,
        show_default=True,
        help="Runs that fell due while the pool was down: make up for the last, none or each.",
    )
    if_overlapping = click.option(
        "--overlap",
        type=click.Choice(get_args(Overlap), case_sensitive=False),
        default=overlap,
        show_default=True,
        help="If the last run has not ended: leave this one out, wait, cancel that one, run both.",
    )
    return lambda verb: if_missed(if_overlapping(verb))


@click.group("cron", cls=Group)
def command() -> None:
    """Submit jobs by the calendar."""


@command.command("add")
@zone_option
@_policy_options("once", "skip")
@job_flags(without=_ONLY_ONCE)
@json_option
@click.argument("expression", type=EXPRESSION, metavar="EXPR")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="-- CMD...")
def add(
    expression: str, words: tuple[str, ...], fields: Fields, as_json: bool, **settings: Any
) -> None:
    """Add a recurring job, and print its entry's id.

    EXPR is minute, hour, day, month and weekday, in quotes ('30 2 * * Mon-Fri'), or a name such as
    @daily. The job gets your present environment and folder.
    """
    spec = complete_cron_spec(
        CronSpec(expression=expression, job=job_spec(words, fields), **settings)
    )
    with Client() as client:
        entry = client.cron.add(spec)
    if as_json:
        print_json(_entry_json(entry))
    else:
        print(entry.id)
        _print_next_run(entry)


def _print_next_run(entry: CronEntry) -> None:
    print_message(f"{entry.description} ({entry.zone}); next at {_in_zone(entry, entry.next_at)}")


@command.command("edit")
@zone_option
@_policy_options(None, None)
@click.argument("entry")
@click.argument("expression", type=EXPRESSION, required=False, metavar="[EXPR]")
def edit(entry: str, **changes: Any) -> None:
    """Change when an entry runs. What you leave out stays as it is."""
    if not any(changes.values()):
        click.get_current_context().fail("give an expression, --tz, --missed or --overlap")
    with Client() as client:
        _print_next_run(client.cron.edit(entry, **changes))


@command.command("list")
@click.option("-a", "--all", "everyone", is_flag=True, help="Add other users' entries.")
@json_option
@click.argument("entries", nargs=-1, metavar="[ENTRY]...")
def list_entries(entries: tuple[str, ...], everyone: bool, as_json: bool) -> None:
    """List your entries; of those named, the history of runs too."""
    runs = _ALL_RUNS if entries or (as_json and not everyone) else 1
    with Client() as client:
        found = client.cron.entries(*entries, everyone=everyone, runs=runs)
    if as_json:
        print_json([_entry_json(entry) for entry in found])
        return
    headings = ("ID", "NAME", "USER", "WHEN", "ZONE", "NEXT", "LAST", "COMMAND")
    print_table(headings, map(_entry_row, found))
    if entries:
        print()
        rows = (_run_row(entry, run) for entry in found for run in entry.runs)
        print_table(("ID", "DUE", "JOB", "OUTCOME", "DETAIL"), rows)


def _in_zone(entry: CronEntry, at: float | None) -> str | None:
    return None if at is None else format_in_zone(at, entry.zone)


def _entry_json(entry: CronEntry) -> dict[str, Any]:
    runs = [jsonable(run) | {"due_at": _in_zone(entry, run.due_at)} for run in entry.runs]
    return {**jsonable(entry), "next_at": _in_zone(entry, entry.next_at), "runs": runs}


def _entry_row(entry: CronEntry) -> tuple[object, ...]:
    last = entry.runs[-1].outcome if entry.runs else None
    when = entry.expression, entry.zone, _in_zone(entry, entry.next_at)
    return entry.id, entry.name, entry.user, *when, last, shlex.join(entry.command)


def _run_row(entry: CronEntry, run: CronRun) -> tuple[object, ...]:
    return entry.id, _in_zone(entry, run.due_at), run.job, run.outcome, run.detail


@command.command("remove")
@click.argument("entries", nargs=-1, required=True, metavar="ENTRY...")
def remove(entries: tuple[str, ...]) -> None:
    """Remove entries, by id or name. Jobs that they have submitted go on."""
    with Client() as client:
        client.cron.remove(*entries)


@command.command("next")
@zone_option
@click.option("--from", "since", default="now", metavar="MOMENT", help="Begin after this moment.")
@click.option("-n", "--count", type=click.IntRange(1, 1_000_000), default=5, help="5 by default.")
@json_option
@click.argument("expression", type=EXPRESSION, metavar="EXPR")
def next_runs(expression: str, zone: str | None, since: str, count: int, as_json: bool) -> None:
    """Print the next moments of an expression. A MOMENT with no offset is read in its zone."""
    zone = zone_name(zone)
    try:
        after = parse_moment(since, time.time(), find_zone(zone))
    except InvalidInput as error:
        click.get_current_context().fail(f"--from: {error}")
    moments = Cron.next_runs(expression, zone=zone, after=after, count=count)
    texts = [format_in_zone(at, zone) for at in moments]
    if as_json:
        print_json(texts)
    else:
        sys.stdout.writelines(f"{text}\n" for text in texts)


@command.command("import")
@click.option("--system", is_flag=True, help="A user follows the times, as in /etc/crontab.")
@click.option("--as-me", is_flag=True, help="Take other users' lines too, and run them as you.")
@zone_option
@_policy_options("skip", "allow")
@job_flags(without=(*_ONLY_ONCE, "shell", "input", "array", "each-line", "max-running"))
@click.option("--dry-run", is_flag=True, help="Show what the file says, and add nothing.")
@json_option
@click.argument("file", type=click.Path(readable=False))
def import_file(file: str, fields: Fields, dry_run: bool, as_json: bool, **settings: Any) -> None:
    """Add the entries of a crontab, and print their ids. - reads stdin.

    Job flags apply to every entry. An entry that you have already is not added again.
    """
    read = read_crontab(file, **settings, **fields)
    for warning in read.warnings:
        warn(warning)
    wanted = [entry for entry in read.entries if entry.importable]
    if dry_run and as_json:
        print_json([_line_json(entry) for entry in read.entries])
    elif dry_run:
        rows = (
            (e.line, e.user, e.spec.expression, e.spec.zone, shlex.join(e.spec.job.command))
            for e in read.entries
        )
        print_table(("LINE", "USER", "WHEN", "ZONE", "COMMAND"), rows)
    elif not wanted:
        raise InvalidInput(f"{'stdin' if file == '-' else file} has no entry to import")
    else:
        with Client() as client:
            added = client.cron.add_all([entry.spec for entry in wanted], once=True)
        if as_json:
            print_json([_entry_json(entry) for entry in added])
        else:
            sys.stdout.writelines(f"{entry.id}\n" for entry in added)


def _line_json(entry: CrontabEntry) -> dict[str, Any]:
    spec, job = entry.spec, entry.spec.job
    return {
        "line": entry.line,
        "name": job.name,
        "user": entry.user,
        "expression": spec.expression,
        "description": Cron.describe(spec.expression),
        "zone": spec.zone,
        "command": job.command,
        "stdin": entry.input,
        "env": job.env,
        "folder": job.folder,
        "missed": spec.missed,
        "overlap": spec.overlap,
        "importable": entry.importable,
    }
