import click

from maxrm.cli.output import json_option, print_json, print_table, printable, warn
from maxrm.cli.pool_output import pool_option
from maxrm.model.units import format_duration


@click.command("status")
@pool_option
@json_option
def command(pool: str | None, as_json: bool) -> None:
    """Show who schedules, how many jobs there are, and each host's uptime and failures."""
    from maxrm.client import Client
    from maxrm.client.pools import refuse_if_stopped

    refuse_if_stopped(pool)
    with Client(pool) as client:
        status = client.status()
    if as_json:
        print_json(status)
        return
    monitors = [
        f"{monitor.os_class} on {monitor.host}" + ("" if monitor.alive else " (silent)")
        for monitor in status.monitors
    ]
    for name, value in {
        "Pool": status.pool + (" (this machine alone)" if status.embedded else ""),
        "Master": f"{status.master} (maxrm {status.version})",
        "Spares": ", ".join(status.spares),
        "Monitors": ", ".join(monitors),
        "Queues": ", ".join(status.queues),
        "Jobs": ", ".join(f"{count} {state}" for state, count in status.jobs.items() if count),
        "You": status.user + (" (admin)" if status.admin else ""),
    }.items():
        print(f"{name + ':':10}{printable(value) or 'none'}")
    for name, (used, count) in status.resources.items():
        print(f"Resource: {printable(name)}, {used} of {count} in use")
    print()
    print_table(
        ["HOST", "STATE", "UPTIME", "FAILURES", "REASON"],
        [
            [h.name, h.state, h.uptime_s and format_duration(h.uptime_s), h.failures, h.reason]
            for h in status.hosts
        ],
    )
    for problem in filter(None, (status.problem, *status.alarms)):
        warn(problem)
