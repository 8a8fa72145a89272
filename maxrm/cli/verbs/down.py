import sys

import click

from maxrm.cli import pool_output


@click.command("down")
@pool_output.pool_option
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if jobs are running.")
def command(pool: str | None, yes: bool) -> int:
    """Stop the pool's services and running jobs on every host. The queue and history are kept."""
    from maxrm.client.pool_admin import bring_down

    def confirm(running: int) -> bool:
        return yes or not sys.stdin.isatty() or pool_output.ask(f"End {running} running jobs?")

    report = bring_down(pool, confirm=confirm, progress=pool_output.progress)
    if report is None:
        return 1
    headline = f"Pool {report.pool} is down on {pool_output.counted(report.hosts)}."
    if not report.hosts and not report.warnings and not report.failures:
        headline = "No pool was running."
    return pool_output.print_report(report, headline, "Removed from your account")
