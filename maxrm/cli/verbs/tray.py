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
    if install:
        from maxrm.gui.desktop_entry import install_tray

        print(printable(str(install_tray(accounts))))
        return 0
    from maxrm.gui.start import application

    app = application()
    from maxrm.gui.tray.icon import run

    return run(app, accounts)
