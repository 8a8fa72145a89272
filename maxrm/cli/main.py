"""The maxrm command: finds the verb, and turns errors into a line and an exit status."""

import gc
import os
import sys
from importlib import import_module

import click

from maxrm import __version__
from maxrm.cli import stdio
from maxrm.cli.output import print_message
from maxrm.model.errors import MaxrmError

# These exit as their command did, so maxrm's own failures need a status apart.
_RELAYING_VERBS = ("run", "shell", "xterm")
_YOUNG_OBJECTS = 20_000


class VerbGroup(click.Group):
    """A group whose commands are the modules of a package, each imported only when it is used."""

    package = "maxrm.cli.verbs"

    def list_commands(self, ctx: click.Context) -> list[str]:
        from pkgutil import iter_modules

        return sorted(module.name for module in iter_modules(import_module(self.package).__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not cmd_name.isalpha():
            return None
        name = f"{self.package}.{cmd_name}"
        try:
            command: click.Command = import_module(name).command
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
            return None
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and self.get_command(ctx, args[0]) is None:
            from maxrm.cli.verb_help import nearest_verb

            near = nearest_verb(args[0], self.list_commands(ctx), top=ctx.parent is None)
            ctx.fail(f"no such command {args[0]!r}" + (f"; did you mean {near}?" if near else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from maxrm.cli.verb_help import write_verbs

        if ctx.parent:
            super().format_commands(ctx, formatter)
            return
        found = {verb: self.get_command(ctx, verb) for verb in self.list_commands(ctx)}
        write_verbs(formatter, {verb: command for verb, command in found.items() if command})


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
    # Searching the imported modules for garbage would take a quarter of a short command's time.
    gc.set_threshold(_YOUNG_OBJECTS)
    status = _dispatch(125 if sys.argv[1:2] and sys.argv[1] in _RELAYING_VERBS else 1)
    gc.freeze()
    sys.exit(status)
