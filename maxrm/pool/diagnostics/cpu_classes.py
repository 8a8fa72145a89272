"""The doctor's account of the pool's classes of CPU, and of where jobs can move between them."""

from maxrm.model.cpus import BASELINES, CpuNeeds, level_of, meets
from maxrm.model.pools.reports import Finding
from maxrm.pool.agent_protocol import Examined


def cpu_findings(hosts: dict[str, Examined], baseline: str) -> dict[str, Finding]:
    """A finding for each host. Hosts with the same features are one class, with one text."""
    models = {each.cpu_flags: each.cpu_model for each in reversed(hosts.values()) if each.cpu_flags}
    shared = [name for name in BASELINES if all(meets(flags, name) for flags in models)]
    by_class = {}
    for flags, model in models.items():
        needs = CpuNeeds(flags, baseline if meets(flags, baseline) else "")
        unfit = [
            each for each in hosts.values() if each.cpu_flags and needs.objection(each.cpu_flags)
        ]
        detail, remedy = " ".join(filter(None, (level_of(flags), f"({model or 'unnamed'})"))), ""
        if unfit:
            detail += f"; jobs that ran here cannot move to {len(unfit)} of the {len(hosts)} hosts"
        if unfit and shared:
            remedy = (
                f"to let them, use --cpu-baseline {shared[-1]}, or in the pool file "
                f'<jobs cpu-baseline="{shared[-1]}"/>; vector code may then run slower here'
            )
        by_class[flags] = Finding(check="cpu", verdict="ok", detail=detail, remedy=remedy)
    return {host: by_class[each.cpu_flags] for host, each in hosts.items() if each.cpu_flags}
