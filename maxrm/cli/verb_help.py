"""Lists the verbs by topic for `--help`, and guesses which verb a wrong one was meant to be."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import click

_TOPICS = {
    "Run jobs": "run shell xterm jupyter submit step cron reserve gui slurm-commands",
    "Follow jobs": "jobs top show why logs wait fetch usage",
    "Reach into jobs": "attach exec forward signal",
    "Change jobs": "cancel hold release edit rerun checkpoint migrate",
    "Look at the pool": "status hosts forecast",
    "Lend your machine": "owner tray",
    "Run or join a pool": "check up down doctor join leave admin",
}
_KNOWN_ELSEWHERE_AS = {
    "submit": "sbatch qsub add",
    "run": "srun",
    "jobs": "squeue qstat q queue list ls ps history",
    "cancel": "scancel qdel rm remove delete kill",
    "hosts": "sinfo nodes",
    "logs": "output tail",
    "up": "start init",
    "down": "stop",
    "--help": "help",
    "--version": "version",
}


def nearest_verb(word: str, verbs: Sequence[str], *, top: bool) -> str | None:
    """The verb that was probably meant. At the `top` level, other schedulers' words count too."""
    for verb, others in _KNOWN_ELSEWHERE_AS.items():
        if top and word in others.split():
            return verb
    return next(iter(get_close_matches(word, verbs, n=1)), None)


def write_verbs(
    formatter: click.HelpFormatter, commands: Mapping[str, click.Command], *, top: bool
) -> None:
    """Write each verb with the first sentence of its help, at the `top` level by topic."""
    topic_of = {verb: topic for topic, verbs in _TOPICS.items() for verb in verbs.split() if top}
    width = max(map(len, commands))
    rows: dict[str, list[tuple[str, str]]] = {}
    for verb in dict.fromkeys([*topic_of, *commands]):
        if verb in commands and not commands[verb].hidden:
            row = verb.ljust(width), commands[verb].get_short_help_str(limit=200)
            rows.setdefault(topic_of.get(verb, "More" if top else "Commands"), []).append(row)
    for topic, verbs in rows.items():
        with formatter.section(topic):
            formatter.write_dl(verbs)
