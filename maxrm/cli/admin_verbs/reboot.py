import sys
from functools import lru_cache

import click

from maxrm.cli import pool_output
from maxrm.cli.options.values import DURATION
from maxrm.cli.output import printable
from maxrm.client import Client, NotAllowed


@click.command("reboot")
@click.argument("host")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--force", is_flag=True, help="Do not wait for jobs, and disregard the owner.")
@click.option("--timeout", "timeout_s", type=DURATION, help="Give up if jobs stay for this long.")
def command(host: str, yes: bool, force: bool, timeout_s: float | None) -> int:
    """Drain HOST, wait until its jobs have gone, and run the pool's reboot command there.

    The command runs as you. The host takes jobs again once it is back.
    """

    @lru_cache(maxsize=1)
    def progress(jobs: int) -> None:
        pool_output.progress(f"Jobs still on {host}: {jobs}. Ctrl-C calls the reboot off.")

    with Client() as client:
        if not client.status().admin:
            raise NotAllowed("only an admin of the pool may do that")
        if not yes and not sys.stdin.isatty():
            raise click.UsageError("there is no terminal to ask on; pass --yes to reboot")
        if not yes:
            jobs = len(client.jobs(host=host))
            if not pool_output.ask(printable(f"Reboot {host}? Jobs there now: {jobs}.")):
                return 1
        client.admin.reboot(host, force=force, timeout_s=timeout_s, progress=progress)
    print(printable(f"{host} is rebooting."))
    return 0
