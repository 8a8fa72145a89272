import click

from maxrm.cli import pool_output


@click.command("leave")
@pool_output.pool_option
@click.option(
    "--cluster", "clusters", metavar="NAME", multiple=True, help="Leave only this cluster."
)
def command(pool: str | None, clusters: tuple[str, ...]) -> int:
    """Stop using a pool: end your jobs there, and take its key out of your account."""
    from maxrm.client.management.lifecycle import leave_clusters, leave_pool

    if clusters:
        report = leave_clusters(clusters, pool)
        headline = f"You are still in pool {report.pool}."
        return pool_output.print_report(report, headline, "Removed from your account")
    report = leave_pool(pool)
    headline = f"You have left pool {report.pool}."
    return pool_output.print_report(report, headline, "Removed from your account")
