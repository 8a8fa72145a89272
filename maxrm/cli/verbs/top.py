import os
import sys
import time

import click

from maxrm.cli.job_output import (
    cpu_text,
    elapsed_text,
    host_text,
    jobs_json,
    memory_text,
)
from maxrm.cli.output import json_option, print_plain_json, print_table, table_lines
from maxrm.cli.quit_key import quit_key
from maxrm.client import Client, JobInfo
from maxrm.model.errors import Unavailable
from maxrm.model.jobs import values_text

_HEADINGS = ("ID", "NAME", "USER", "STATE", "HOST", "CPUS", "CPU%", "MEMORY", "TIME", "VALUES")
_PERIOD_S = 2.0
_OTHER_SCREEN, _USUAL_SCREEN, _CLEAR = "\x1b[?1049h", "\x1b[?1049l", "\x1b[H\x1b[J"


@click.command("top")
@click.option("-a", "--all", "everyone", is_flag=True, help="Add other users' jobs.")
@click.option("--once", is_flag=True, help="Print the table once, as it does into a pipe.")
@json_option
def command(everyone: bool, once: bool, as_json: bool) -> None:
    """Watch the CPU and memory of your running jobs, the busiest first. q or Ctrl-C ends it."""
    with Client() as client:
        user = None if everyone else client.status().user
        if as_json:
            print_plain_json(jobs_json(_on_hosts(client, user)))
        elif once or not sys.stdout.isatty():
            print_table(_HEADINGS, map(_row, _on_hosts(client, user)))
        else:
            _watch(client, user)


def _on_hosts(client: Client, user: str | None) -> list[JobInfo]:
    return sorted(client.jobs(user=user, placed=True), key=lambda job: -(job.cpu_percent or 0))


def _watch(client: Client, user: str | None) -> None:
    sys.stdout.write(_OTHER_SCREEN)
    try:
        with quit_key() as is_pressed_within:
            while True:
                columns, rows = os.get_terminal_size()
                lines = [line[: columns or None] for line in _screen(client, user)[: rows or None]]
                print(_CLEAR + "\n".join(lines), end="", flush=True)
                if is_pressed_within(_PERIOD_S):
                    return
    except KeyboardInterrupt:
        pass
    finally:
        sys.stdout.write(_USUAL_SCREEN)


def _screen(client: Client, user: str | None) -> list[str]:
    try:
        jobs = _on_hosts(client, user)
    except Unavailable as error:
        return [str(error)]
    cpus = sum(job.cpu_percent or 0 for job in jobs) / 100
    summary = f"{time.strftime('%H:%M:%S')}  {len(jobs)} on hosts, using {cpus:.1f} CPUs"
    return [summary, "", *table_lines(_HEADINGS, map(_row, jobs))]


def _row(job: JobInfo) -> tuple[object, ...]:
    use = cpu_text(job), memory_text(job), elapsed_text(job)
    return (
        job.id,
        job.name,
        job.user,
        job.state,
        host_text(job),
        job.cpus * job.nodes,
        *use,
        values_text(job),
    )
