import sys

import click

from maxrm.cli import pool_output


@click.command("join")
@click.argument("host")
@click.option("--pool", metavar="NAME", help="Which pool, if HOST schedules several.")
@click.option(
    "--cluster",
    "clusters",
    metavar="NAME",
    multiple=True,
    help="Let it use your account there too.",
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@pool_output.host_keys_option
def command(
    host: str, pool: str | None, clusters: tuple[str, ...], yes: bool, accept_host_keys: bool
) -> int:
    """Become a user of the pool whose scheduler is on HOST, and make it your default.

    The account that runs the pool can then run commands as you, and read your jobs' environments.
    """
    from maxrm.client.management.lifecycle import join_pool

    def consent(name: str, account: str) -> bool:
        places = " and on ".join(["its hosts", *(f"cluster {each}" for each in clusters)])
        pool_output.progress(
            f"Joining pool {name} lets the account {account} run commands as you on {places}, "
            "and read your jobs' environments, until you run 'maxrm leave'."
        )
        return yes or not sys.stdin.isatty() or pool_output.ask("Join?")

    confirm = (lambda keys: True) if accept_host_keys else pool_output.confirm_keys
    report = join_pool(host, pool=pool, consent=consent, confirm_keys=confirm, on_clusters=clusters)
    if report is None:
        return 1
    headline = f"You have joined pool {report.pool}. Try: maxrm run -- hostname"
    return pool_output.print_report(report, headline, "Added to your account")
