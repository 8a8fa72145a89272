import click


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
    root = click.get_current_context().find_root().command
    print(kind(root, {}, "maxrm", "_MAXRM_COMPLETE").source())
