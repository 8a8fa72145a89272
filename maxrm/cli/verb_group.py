"""The groups of verbs: their help, and how a verb's module is found by its name."""

from importlib import import_module

import click


class Group(click.Group):
    """Its help has the whole first sentence of each command, which click would cut short."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from maxrm.cli.verb_help import write_verbs

        found = {verb: self.get_command(ctx, verb) for verb in self.list_commands(ctx)}
        commands = {verb: command for verb, command in found.items() if command}
        write_verbs(formatter, commands, top=ctx.parent is None)


class VerbGroup(Group):
    """A group whose commands are the modules of a package, each imported only when it is used."""

    package = "maxrm.cli.verbs"

    def list_commands(self, ctx: click.Context) -> list[str]:
        from pkgutil import iter_modules

        return sorted(
            each.name.replace("_", "-")
            for each in iter_modules(import_module(self.package).__path__)
        )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not cmd_name.replace("-", "").isalpha():
            return None
        name = f"{self.package}.{cmd_name.replace('-', '_')}"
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
