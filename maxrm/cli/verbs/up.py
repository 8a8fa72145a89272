import click

from maxrm.cli import pool_output
from maxrm.cli.pool_output import count_hosts


@click.command("up")
@click.argument("file", required=False)
@click.option("--install", is_flag=True, help="Copy this maxrm, and CRIU, to hosts that lack them.")
@pool_output.host_keys_option
@click.option("--no-boot", is_flag=True, help="Add no user unit and no crontab line.")
@click.option("--print-units", is_flag=True, help="Only print systemd units, for use at boot.")
def command(
    file: str | None, install: bool, accept_host_keys: bool, no_boot: bool, print_units: bool
) -> int:
    """Start the pool of FILE on all its hosts, or apply an edited FILE to it.

    FILE defaults to resources.xml, or else to the file that your pool was started from.
    """
    from maxrm.client.management import lifecycle

    file = file or lifecycle.default_pool_file()
    if print_units:
        print(lifecycle.system_units(file), end="")
        return 0
    report = lifecycle.bring_up(
        file,
        install=install,
        boot=not no_boot,
        accept_host_keys=accept_host_keys,
        confirm_keys=pool_output.confirm_keys,
        progress=pool_output.progress,
    )
    headline = (
        f"Pool {report.pool} is up on {count_hosts(report.hosts)}. Try: maxrm run -- hostname"
    )
    return pool_output.print_report(report, headline, "Added to your account")
