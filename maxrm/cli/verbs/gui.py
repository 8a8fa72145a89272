import click

from maxrm.cli.output import printable
from maxrm.cli.pool_output import pool_option


@click.command("gui")
@pool_option
@click.option("--install", is_flag=True, help="Only add maxrm to your desktop's menu.")
def command(pool: str | None, install: bool) -> int:
    """Open the desktop program."""
    from maxrm.client.desktop.entries import install_menu_entry
    from maxrm.gui.start import ICON_FILE, application

    if install:
        print(printable(install_menu_entry(ICON_FILE.read_bytes())))
        return 0
    app = application("pyqtgraph")
    from maxrm.gui.window import run

    return run(app, pool)
