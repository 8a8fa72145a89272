import sys

import click

from maxrm.cli import pool_output


@click.command("down")
@click.argument("file", required=False)
@pool_output.pool_option
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if jobs are running.")
@pool_output.host_keys_option
def command(file: str | None, pool: str | None, yes: bool, accept_host_keys: bool) -> int:
    """Stop the pool's services and running jobs on every host.

    The queue, the history, checkpoints and staged files are kept. After the next 'maxrm up', a job
    that was running goes on from its last checkpoint.

    The pool is your default one, or that of the pool file FILE.
    """
    from maxrm.client.management.lifecycle import bring_down

    def confirm(running: int) -> bool:
        return yes or not sys.stdin.isatty() or pool_output.ask(f"End {running} running jobs?")

    keys = (lambda keys: True) if accept_host_keys else pool_output.confirm_keys
    report = bring_down(
        pool, confirm=confirm, progress=pool_output.progress, file=file, confirm_keys=keys
    )
    if report is None:
        return 1
    headline = f"Pool {report.pool} is down on {pool_output.count_hosts(report.hosts)}."
    if not report.hosts and not report.warnings and not report.failures:
        headline = "No pool was running."
    return pool_output.print_report(report, headline, "Removed from your account")
