import os

import click

from maxrm.cli.options.job_flags import COMMAND_SETTINGS
from maxrm.model.errors import Refused
from maxrm.model.platforms import require_linux
from maxrm.model.tasks.inheritance import chosen_by_pool


@click.command("step", context_settings=COMMAND_SETTINGS)
@click.option(
    "--per-host", type=click.IntRange(1, 4096), default=1, metavar="K", help="Ranks on each."
)
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(per_host: int, words: tuple[str, ...]) -> int:
    """Inside a job, run a command on each of its hosts.

    Each rank gets MAXRM_RANK and MAXRM_SIZE, and the first gets standard input. The step waits
    while another one runs, and exits with the highest status of its ranks.
    """
    require_linux("a step", "run it inside a job")
    from maxrm.client.steps import allocation, ranks

    if (own := allocation.of_this_process()) is None:
        raise Refused("a step runs inside a job, as in: maxrm submit --nodes 2 -- maxrm step -- id")
    wanted = [host for host in own.hosts for _ in range(per_host)]
    _, layout = allocation.await_room(
        own, lambda free: wanted if min(free.values()) == own.cpus else None, None
    )
    each_rank = [
        ranks.Rank(host, ranks.rank_variables(own, layout, number), None if number else 0)
        for number, host in enumerate(layout)
    ]
    environment = os.environ | _thread_counts(max(own.cpus // per_host, 1))
    return max(ranks.run_ranks(ranks.Step(own, words, environment), each_rank))


def _thread_counts(threads: int) -> dict[str, str]:
    """The ranks of a host share its CPUs, unless the user has chosen the counts."""
    ours = chosen_by_pool(os.environ)
    return {name: str(threads) for name in ours if name.endswith("_NUM_THREADS")}
