import shlex

import click

from maxrm.cli.output import json_option, print_json, print_table
from maxrm.client import Client
from maxrm.model.units import format_size


@click.command("ps")
@click.argument("host")
@click.option("--jobs", "only_jobs", is_flag=True, help="Only the processes of this pool's jobs.")
@json_option
def command(host: str, only_jobs: bool, as_json: bool) -> None:
    """List the processes on HOST, each with the job that it is part of."""
    with Client() as client:
        found = [each for each in client.admin.processes(host) if each.job or not only_jobs]
    if as_json:
        print_json(found)
        return
    print_table(
        ("PID", "USER", "JOB", "STATE", "CPU", "MEMORY", "COMMAND"),
        (
            (
                each.pid,
                each.user,
                each.job,
                each.state,
                f"{each.cpu_percent:.0f}%",
                format_size(each.memory_mib),
                shlex.join(each.command)[:200],
            )
            for each in found
        ),
    )
