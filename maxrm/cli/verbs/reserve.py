import time
from typing import Any

import click

from maxrm.cli.options.calendar_values import EXPRESSION, zone_option
from maxrm.cli.options.job_flags import job_flags
from maxrm.cli.options.values import DURATION, MOMENT, Parsed
from maxrm.cli.output import json_option, print_json, print_message, print_table
from maxrm.cli.verb_group import Group
from maxrm.client import Client, HostNeeds, InvalidInput, Reservation, ReservationSpec
from maxrm.model.options.flag_values import parse_list
from maxrm.model.options.flags import FLAGS, Fields
from maxrm.model.options.host_ranges import parse_hosts
from maxrm.model.reservations import check_reservation
from maxrm.model.units import format_moment, parse_moment

_NOT_NEEDS = [flag.name for flag in FLAGS if flag.field not in HostNeeds.__struct_fields__]
_HOSTS_SHOWN = 6


@click.group("reserve", cls=Group)
def command() -> None:
    """Set hosts apart for a time."""


@command.command("add")
@click.option("--name", metavar="NAME", help="For --reservation; r1, r2 and so on by default.")
@click.option(
    "--host",
    "hosts",
    type=Parsed("hosts", parse_hosts),
    multiple=True,
    help="These hosts, as a,ws[01-09]. May be repeated.",
)
@click.option("-n", "--count", type=int, metavar="N", help="Any N hosts that meet the needs.")
@click.option("--all", "every_host", is_flag=True, help="Every host that meets the needs.")
@click.option("--at", "start_at", type=MOMENT, help="The start; now by default.")
@click.option("--for", "duration_s", type=DURATION, help="How long, such as 2h.")
@click.option("--until", metavar="MOMENT", help="The end, instead of --for.")
@click.option(
    "--with",
    "users",
    type=Parsed("names", parse_list),
    multiple=True,
    help="Users or groups who may use it too.",
)
@click.option("--shared", is_flag=True, help="Let anybody use what its own jobs leave free.")
@click.option("--maintenance", is_flag=True, help="No job may be on the hosts. Only for admins.")
@click.option("--repeat", type=EXPRESSION, help="Begin maintenance at each of its moments.")
@zone_option
@click.option("--reason", default="", metavar="TEXT", help="Shown to everybody.")
@job_flags(without=_NOT_NEEDS)
@json_option
def add(fields: Fields, every_host: bool, until: str | None, as_json: bool, **given: Any) -> None:
    """Reserve hosts, and print the reservation's name.

    The flags from --cpus on are needs that each host must meet; here --os and --arch are any by
    default. Hosts are reserved whole, and their owners still come first.
    """
    context = click.get_current_context()
    for key in ("hosts", "users"):
        given[key] = tuple(dict.fromkeys(word for words in given[key] for word in words))
    if every_host == bool(given["hosts"] or given["count"] is not None):
        context.fail("say which hosts, with --host or --count, or else with --all")
    if (until is None) == (given["duration_s"] is None):
        context.fail("say how long, with either --for or --until")
    if given["repeat"] and until:
        context.fail("a reservation that repeats takes --for, not --until")
    if given["zone"] and not given["repeat"]:
        context.fail("--tz goes with --repeat; give --at an offset instead")
    try:
        if until is not None:
            given["start_at"] = given["start_at"] or time.time()
            given["duration_s"] = _duration_s(given["start_at"], until)
        spec = ReservationSpec(needs=HostNeeds(**fields), **given)
        check_reservation(spec)
    except InvalidInput as error:
        context.fail(str(error))
    with Client() as client:
        made = client.reservations.add(spec)
    if as_json:
        print_json(made)
    else:
        print(made.name)
        times = f"from {format_moment(made.start_at)} to {format_moment(made.end_at)}"
        print_message(f"reserved {_hosts_text(made)} {times}")


def _duration_s(start_at: float, until: str) -> float:
    """`06:00` is the first after the start, but `tomorrow 06:00` and `+2h` count from now."""
    end_at = parse_moment(until, start_at if until.strip()[:1].isdigit() else time.time())
    if end_at <= start_at:
        raise InvalidInput(f"--until is {format_moment(end_at)}, which is not after the start")
    return end_at - start_at


@command.command("list")
@json_option
def list_reservations(as_json: bool) -> None:
    """List everybody's reservations, each with its present or next window."""
    with Client() as client:
        found = client.reservations.all()
    if as_json:
        print_json(found)
    else:
        print_table(("NAME", "USER", "KIND", "START", "END", "HOSTS", "REASON"), map(_row, found))


def _row(each: Reservation) -> tuple[object, ...]:
    kind = "maintenance" if each.maintenance else "shared" if each.shared else "exclusive"
    if each.users:
        kind += f", with {','.join(each.users)}"
    if each.repeat:
        kind += f", at '{each.repeat}' {each.zone}"
    times = format_moment(each.start_at), format_moment(each.end_at)
    return each.name, each.user, kind, *times, _hosts_text(each), each.reason


def _hosts_text(each: Reservation) -> str:
    more = len(each.hosts) - _HOSTS_SHOWN
    return ",".join(each.hosts[:_HOSTS_SHOWN]) + f" and {more} more" * (more > 0)


@command.command("remove")
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
def remove(names: tuple[str, ...]) -> None:
    """Give reservations up. Jobs that were to run in them join the ordinary queue."""
    with Client() as client:
        client.reservations.remove(*names)
