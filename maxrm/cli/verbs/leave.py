import click

from maxrm.cli import pool_output


@click.command("leave")
@pool_output.pool_option
def command(pool: str | None) -> int:
    """Stop using a pool: end your jobs there, and take its key out of your account."""
    from maxrm.client.pool_admin import leave_pool

    report = leave_pool(pool)
    headline = f"You have left pool {report.pool}."
    return pool_output.print_report(report, headline, "Removed from your account")
