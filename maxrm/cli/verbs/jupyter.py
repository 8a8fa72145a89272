import os

import click

from maxrm.cli.interactive import NOT_OFFERED, local_option, start_detached
from maxrm.cli.options.job_flags import COMMAND_SETTINGS, job_flags, job_spec
from maxrm.model.options.flags import Fields
from maxrm.model.programs import JUPYTER


@click.command("jupyter", context_settings=COMMAND_SETTINGS)
@local_option
@click.option("--detach", is_flag=True, help="Only start it for 'maxrm attach', and print its id.")
@job_flags(without=NOT_OFFERED | {"shell", "input", "output", "error", "append"})
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[-- JUPYTER_ARGUMENT...]")
def command(words: tuple[str, ...], fields: Fields, local: int, detach: bool) -> int:
    """Run your JupyterLab on the best host, print its URL, and open that in a browser.

    The URL holds for as long as this command runs, through moves too. Ctrl-C leaves JupyterLab
    running for 'maxrm attach'.
    """
    program = JUPYTER.require(fields.get("env", {}).get("PATH"))
    spec = job_spec([os.path.basename(program), *words], {"name": "jupyter"} | fields)
    return start_detached(spec, "jupyter", attach=not detach, local=local)
