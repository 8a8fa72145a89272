"""maxrm owner: what the person at a workstation can do, with no admin and no joining."""

import sys
from collections.abc import Sequence

import click
from msgspec.structs import replace

from maxrm.cli.options.values import DURATION, SIZE, Parsed
from maxrm.cli.output import json_option, print_json, print_table, printable
from maxrm.cli.verb_group import Group
from maxrm.client.desktop import entries, owner
from maxrm.model.errors import Unavailable
from maxrm.model.pools.lending import OwnerStatus, parse_hours
from maxrm.model.units import format_duration, format_size

_STATES = {
    "absent": "is lent to",
    "present": "is in use, and gets no batch jobs from",
    "claimed": "is not lent to",
    "unknown": "cannot be sensed, and gets no batch jobs from",
    "asleep": "is leaving",
}


def _checked_hours(text: str) -> str:
    parse_hours(text)
    return " ".join(text.split())


def _paired(words: Sequence[str]) -> tuple[str, ...]:
    """Join days and the times after them into one rule, in case they were not quoted together."""
    rules: list[str] = []
    for word in words:
        if rules and word[0].isdigit() and not rules[-1][-1].isdigit():
            rules[-1] += f" {word}"
        else:
            rules.append(word)
    return tuple(rules)


_accounts_option = click.option(
    "--account",
    "accounts",
    multiple=True,
    metavar="USER",
    help="Report only to pools that this account runs.",
)


@click.group(cls=Group)
def command() -> None:
    """See this machine's guests, take it back, or set the terms of lending it."""


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Show whether this machine is lent, and its guests."""
    _show(owner.status(), as_json)


@command.command()
@click.option("--for", "for_s", type=DURATION, help="Lend it again after this long.")
@json_option
def claim(for_s: float | None, as_json: bool) -> None:
    """Take this machine back: its guests leave at once."""
    _show(owner.claim(for_s), as_json)


@command.command()
@json_option
def release(as_json: bool) -> None:
    """End a claim, and lend this machine again."""
    _show(owner.release(), as_json)


@command.command()
@click.argument("hours", nargs=-1, type=Parsed("hours", _checked_hours))
@click.option("--clear", is_flag=True, help="Keep no hours.")
@json_option
def hours(hours: tuple[str, ...], clear: bool, as_json: bool) -> None:
    """Keep this machine to yourself at set times: 'mon-fri 09:00-18:00' 'sat 10-14'.

    The hours replace those set before. With none, it shows them.
    """
    if hours and clear:
        raise click.UsageError("give hours or --clear, not both")
    found = owner.status()
    if hours or clear:
        found = owner.lend(replace(found[0].lending, keep_hours=_paired(hours)))
    _show(found, as_json)


@command.command()
@click.option("--cpus", type=click.IntRange(1, 2**20), help="The most CPUs that guests may have.")
@click.option("--memory", "memory_mib", type=SIZE, help="The most memory that they may use.")
@click.option("--all", "everything", is_flag=True, help="Lift the limits not given here.")
@click.option(
    "--keep-awake/--let-sleep",
    default=None,
    help="Whether guests put off GNOME's automatic suspend on mains power, as they do by default.",
)
@json_option
def lend(
    cpus: int | None,
    memory_mib: int | None,
    everything: bool,
    keep_awake: bool | None,
    as_json: bool,
) -> None:
    """Limit how much of this machine is lent. With no option, it shows the limits."""
    found = owner.status()
    old = found[0].lending
    if everything:
        old = replace(old, cpus=None, memory_mib=None)
    if keep_awake is not None:
        old = replace(old, keep_awake=keep_awake)
    if everything or (cpus, memory_mib, keep_awake) != (None, None, None):
        memory_mib = old.memory_mib if memory_mib is None else memory_mib
        found = owner.lend(replace(old, cpus=cpus or old.cpus, memory_mib=memory_mib))
    _show(found, as_json)


@command.command()
@_accounts_option
def watch(accounts: tuple[str, ...]) -> None:
    """Report that there is input in this desktop session, never what it is."""
    owner.become_watcher(accounts)


@command.command()
@_accounts_option
def install(accounts: Sequence[str]) -> None:
    """Start the watcher with each of your desktop sessions.

    It will report to the pools that run here now, unless you name their accounts.
    """
    try:
        accounts = accounts or sorted(
            {each.account for each in owner.status() if not each.dedicated}
        )
    except Unavailable:
        accounts = ()
    print(printable(owner.install(accounts)))
    pools = f"the pools of {', '.join(accounts)}" if accounts else "any pool on this machine"
    print(
        f"From your next login it reports to {printable(pools)}. To start now: maxrm owner watch &",
        file=sys.stderr,
    )


@command.command()
def uninstall() -> None:
    """Stop starting the watcher with your desktop sessions."""
    if not entries.uninstall_watcher():
        print("The watcher was not installed.", file=sys.stderr)


def _show(found: list[OwnerStatus], as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    for each in found:
        print("\n".join(map(printable, _lines(each))))
        if each.guests:
            print_table(
                ("JOB", "NAME", "USER", "STATE", "CPU", "MEMORY"),
                (
                    (
                        g.job,
                        g.name,
                        g.user,
                        g.state,
                        f"{g.cpu_percent:.0f}%",
                        format_size(g.memory_mib),
                    )
                    for g in each.guests
                ),
            )


def _lines(found: OwnerStatus) -> list[str]:
    relation = "is dedicated to" if found.dedicated else _STATES[found.state]
    reason = f": {found.reason}" if found.reason else ""
    terms, idle_s = found.lending, found.idle_s
    limits = [
        terms.cpus and f"{terms.cpus} CPUs",
        terms.memory_mib and format_size(terms.memory_mib),
    ]
    details = {
        "Owner": found.owner,
        "Sensor": found.sensor,
        "Idle": None if idle_s is None else format_duration(idle_s),
        "Kept hours": "; ".join(terms.keep_hours),
        "Lends at most": " and ".join(str(limit) for limit in limits if limit),
        "Automatic suspend": None if terms.keep_awake else "allowed while guests run",
        "Guests": None if found.guests else "none",
    }
    return [
        f"{found.host} {relation} the pool {found.pool}, run by {found.account}{reason}",
        *(f"{name}: {value}" for name, value in details.items() if value),
    ]
