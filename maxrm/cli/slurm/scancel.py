"""Cancels or signals jobs."""

from maxrm.cli.slurm import jobs
from maxrm.cli.slurm.arguments import Arguments
from maxrm.client import Client
from maxrm.model.errors import InvalidInput

_FILTERS = "A:account= me n:name= jobname= w:nodelist= p:partition= t:state= u:user="
_OPTIONS = f"{_FILTERS} b:batch M:clusters= f:full Q:quiet s:signal="


def main(words: list[str]) -> None:
    given = Arguments(words, _OPTIONS)
    ids = [id for word in given.words for id in word.replace(",", " ").split()]
    if not (ids or any(each.rpartition(":")[2].rstrip("=") in given for each in _FILTERS.split())):
        raise InvalidInput("No job identification provided")
    if steps := [id for id in ids if "." in id]:
        raise InvalidInput(f"maxrm cannot cancel the step {steps[0]} alone; signal its srun")
    with Client() as client:
        if ids:
            found = jobs.find(client, ids)
        else:
            found = client.jobs(user=None if "user" in given else client.status().user)
        chosen = [job for job in jobs.select(found, given) if not job.ended]
        signal = given.value("signal", "KILL")
        if signal.upper().removeprefix("SIG") not in ("KILL", "9"):
            for job in (each for each in chosen if each.host):
                client.signal(job.id, signal)
        elif chosen:
            client.cancel(*(job.id for job in chosen))
