import click

from maxrm.cli.main import maxrm


@click.command("completion")
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
def command(shell: str) -> None:
    """Print the script that makes a shell complete maxrm's commands.

    \b
    bash, in ~/.bashrc:  eval "$(maxrm completion bash)"
    zsh, after compinit: eval "$(maxrm completion zsh)"
    fish:                maxrm completion fish > ~/.config/fish/completions/maxrm.fish
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    kind = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    print(kind(maxrm, {}, "maxrm", "_MAXRM_COMPLETE").source())
