"""The entry point of the maxrm command. It turns each error into one line and an exit status."""

import gc
import os
import sys
import warnings

import click

from maxrm import __version__
from maxrm.cli import stdio
from maxrm.cli.output import print_message, warn
from maxrm.cli.verb_group import VerbGroup
from maxrm.model.errors import MaxrmError

# These exit as their command did, so maxrm's own failures need a distinct status.
_RELAYING_VERBS = ("run", "shell", "xterm", "exec", "attach", "step")
_GC_THRESHOLD = 20_000


@click.group(cls=VerbGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="maxrm")
def maxrm() -> None:
    """Run jobs on the idle workstations of your lab. Try: maxrm run -- hostname"""


def _dispatch(failure: int) -> int:
    try:
        try:
            status = maxrm.main(prog_name="maxrm", standalone_mode=False)
        finally:
            sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        hint = f"\nSee '{error.ctx.command_path} --help'." if error.ctx else ""
        print_message(error.format_message() + hint)
        return error.exit_code
    except click.ClickException as error:
        print_message(error.format_message())
        return failure
    except (click.Abort, KeyboardInterrupt):
        return 130
    except stdio.StdoutClosed:
        return 141
    except MaxrmError as error:
        print_message(str(error))
        return failure
    except OSError as error:
        print_message(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return failure
    except Exception as error:
        if os.environ.get("MAXRM_DEBUG"):
            raise
        cause = f"{type(error).__name__}: {error}"
        print_message(f"a fault in maxrm ({cause}); MAXRM_DEBUG=1 shows where, for a bug report")
        return failure
    return status if isinstance(status, int) else 0


def main() -> None:
    stdio.prepare()
    warnings.showwarning = lambda message, *_, **__: warn(str(message))
    # Searching the imported modules for garbage would take a quarter of a short command's time.
    gc.set_threshold(_GC_THRESHOLD)
    status = _dispatch(125 if sys.argv[1:2] and sys.argv[1] in _RELAYING_VERBS else 1)
    gc.freeze()
    sys.exit(status)
