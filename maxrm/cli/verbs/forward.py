import logging

import click

from maxrm.cli.interactive import local_option
from maxrm.cli.job_output import job_argument
from maxrm.cli.output import print_message
from maxrm.client import Client


@click.command("forward")
@local_option
@job_argument
@click.argument("port", type=click.IntRange(1, 65_535))
def command(job: str, port: int, local: int) -> None:
    """Reach a job's TCP port from here, wherever the job moves.

    It prints the local address, which only you can use, and stays until the job ends.
    """
    logging.basicConfig(format="maxrm: %(message)s")
    with Client() as client, client.forward(job, port, local=local) as forward:
        print(f"127.0.0.1:{forward.port}", flush=True)
        if ended := forward.wait():
            print_message(f"job {ended.id} has ended ({ended.state})")
