import math

import click
from msgspec.structs import replace

from maxrm.cli.options.values import Parsed
from maxrm.cli.output import json_option, print_json, printable
from maxrm.cli.pool_output import ask
from maxrm.client.management.retention import (
    HistoryRetention,
    preview_retention,
    retention,
    set_retention,
)
from maxrm.client.time_zones import zone_name
from maxrm.model.units import format_duration, format_moment, format_size, parse_duration

_MAX_USERS_NAMED = 10


def _parse_keep(text: str) -> float:
    return math.inf if text.strip().lower() == "forever" else parse_duration(text)


@click.command("history")
@click.option(
    "--keep",
    type=Parsed("duration", _parse_keep),
    help="How long after its end a job is kept, such as 90d, or forever.",
)
@click.option("--yes", is_flag=True, help="Apply --keep without asking.")
@click.option("--tz", "zone", metavar="ZONE", help="Sum dropped jobs by this time zone's days.")
@json_option
def command(keep: float | None, yes: bool, zone: str | None, as_json: bool) -> None:
    """Show or set how long ended jobs are kept.

    --keep says what it would drop, and changes nothing until you agree. What dropped jobs used
    stays in 'maxrm usage'.
    """
    if keep is None and (yes or zone):
        raise click.UsageError("--yes and --tz go with --keep")
    zone = zone and zone_name(zone)
    keep_s = None if keep == math.inf else keep
    found = retention() if keep is None else preview_retention(keep_s)
    if not as_json:
        _describe(found, is_preview=keep is not None)
    if keep is not None and (yes or keep_s is None or (not as_json and ask("Apply this?"))):
        set_retention(keep_s, zone=zone)
        found = replace(found, applied=True)
    if as_json:
        print_json(found)
    elif not found.applied:
        print("Nothing was changed; --yes applies it.")
    elif found.keep_s is None:
        print("Ended jobs are kept forever.")
    else:
        print(f"Ended jobs are kept for {format_duration(found.keep_s)}.")


def _describe(found: HistoryRetention, *, is_preview: bool) -> None:
    size = format_size(math.ceil(found.size_mib))
    print(f"Ended jobs in the history: {found.kept_jobs + found.expired_jobs}, in {size}.")
    if found.expired_before_at is None:
        return
    users = [f"{count} of {user}" for user, count in found.expired_by_user.items()]
    named = ", ".join(users[:_MAX_USERS_NAMED] + ["..."] * (len(users) > _MAX_USERS_NAMED))
    before = format_moment(found.expired_before_at)
    whose = f" ({named})" if users else ""
    print(printable(f"To be dropped, as they ended before {before}: {found.expired_jobs}{whose}."))
    if is_preview:
        print("Later jobs follow as they age. A dropped job cannot be shown, rerun or waited for.")
        print("Its output files stay, and 'maxrm usage' still counts it.", flush=True)
