import click

from maxrm.cli.output import printable


@click.command("tray")
@click.option(
    "--account",
    "accounts",
    multiple=True,
    metavar="USER",
    help="Report input only to pools that this account runs.",
)
@click.option("--install", is_flag=True, help="Only have it start with your desktop sessions.")
def command(accounts: tuple[str, ...], install: bool) -> int:
    """Show this machine's guests in the tray, and do the work of 'owner watch'."""
    from maxrm.client.desktop import entries, owner
    from maxrm.gui.start import ICON_FILE, application

    owner.require_lending_support()
    if install:
        print(printable(entries.install_tray(accounts, ICON_FILE.read_bytes())))
        return 0
    app = application()
    from maxrm.gui.tray.icon import run

    return run(app, accounts)
