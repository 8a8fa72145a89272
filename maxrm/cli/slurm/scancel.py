"""Cancels or signals jobs."""

from maxrm.cli.slurm import jobs
from maxrm.cli.slurm.arguments import Arguments
from maxrm.client import Client
from maxrm.model.errors import InvalidInput, Refused

_FILTERS = "A:account= me n:name= jobname= w:nodelist= p:partition= t:state= u:user= wckey="
_OPTIONS = f"{_FILTERS} b:batch M:clusters= f:full H:hurry Q:quiet s:signal= v:verbose"


def main(words: list[str]) -> None:
    given = Arguments(words, _OPTIONS)
    ids = [id for word in given.words for id in word.replace(",", " ").split()]
    if not (ids or any(each.rpartition(":")[2].rstrip("=") in given for each in _FILTERS.split())):
        raise InvalidInput("No job identification provided")
    if steps := [id for id in ids if "." in id]:
        raise InvalidInput(f"maxrm cannot cancel the step {steps[0]} alone; signal its srun")
    signal = given.value("signal", "KILL")
    cancels = signal.upper().removeprefix("SIG") in ("KILL", "9")
    with Client() as client:
        if not ids:
            found = jobs.listed(client, None if given.users() else client.status().user)
        else:
            found = jobs.find(client, ids) if cancels else jobs.require(client, ids)
        chosen = [job.info for job in jobs.select(found, given) if not job.info.ended]
        if cancels and chosen:
            client.cancel(*(job.id for job in chosen))
        elif not cancels:
            running = [job.id for job in chosen if job.host]
            if ids and not running:
                raise Refused(f"job {ids[0]} is not running")
            for id in running:
                if "batch" in given or "full" in given:
                    client.signal(id, signal, to="script")
                if "batch" not in given:
                    client.signal(id, signal, to="steps")
