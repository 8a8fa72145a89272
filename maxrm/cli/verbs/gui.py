import click

from maxrm.cli.output import printable
from maxrm.cli.pool_output import pool_option


@click.command("gui")
@pool_option
@click.option("--install", is_flag=True, help="Only add maxrm to your desktop's menu.")
def command(pool: str | None, install: bool) -> int:
    """Open the desktop program."""
    if install:
        from maxrm.gui.desktop_entry import install_launcher

        print(printable(str(install_launcher())))
        return 0
    from maxrm.gui.start import application

    app = application("pyqtgraph")
    from maxrm.gui.window import run

    return run(app, pool)
