import os
import sys
import time

import click

from maxrm.cli.job_output import USUAL_HEADINGS, jobs_json, usual_cells
from maxrm.cli.output import json_option, print_plain_json, print_table, table_lines
from maxrm.cli.quit_key import quit_key
from maxrm.client import Client, JobInfo
from maxrm.model.errors import Unavailable
from maxrm.model.jobs import values_text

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
            print_table(*_table(_on_hosts(client, user)))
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
    return [summary, "", *table_lines(*_table(jobs))]


def _table(jobs: list[JobInfo]) -> tuple[tuple[str, ...], list[tuple[object, ...]]]:
    if any(job.values for job in jobs):
        return (*USUAL_HEADINGS, "VALUES"), [(*usual_cells(job), values_text(job)) for job in jobs]
    return USUAL_HEADINGS, [usual_cells(job) for job in jobs]
