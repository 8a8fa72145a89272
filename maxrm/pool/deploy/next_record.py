"""Builds the next generation of a pool's record, from the pool file and the survey of its hosts."""

import re
import sys
from collections.abc import Collection

from msgspec.structs import replace

from maxrm.model.pools.config import HostConfig, PoolConfig
from maxrm.pool.agent_protocol import Probed
from maxrm.pool.deploy.survey import HostSurvey
from maxrm.pool.ssh.scheduler_files import new_ssh_key
from maxrm.pool.state.record import Record, SshAccess, next_generation


def next_record(
    survey: HostSurvey,
    config: PoolConfig,
    record: Record,
    *,
    removed_hosts: Collection[str],
    accept_new_keys: bool,
) -> Record:
    known_classes = {
        host.name: _os_class_of(host, survey.probed.get(host.name), config.monitor_by)
        or record.host_classes.get(host.name)
        for host in config.hosts
    }
    first = next(host for host in config.schedulers if host in survey.probed)
    classes = {name: str(found or known_classes[first]) for name, found in known_classes.items()}
    needs_ssh = not survey.is_alone or config.clusters
    record = replace(
        record,
        account=survey.probed[first].user,
        behind=tuple(host for host in survey.hosts if host not in survey.probed),
        boot=record.boot and not survey.is_alone,
        ssh=_ssh_access(survey, record.ssh, removed_hosts, accept_new_keys) if needs_ssh else None,
    )
    addresses = None if survey.is_alone else survey.addresses(config.schedulers)
    return next_generation(record, config, classes, addresses)


def _os_class_of(host: HostConfig, probed: Probed | None, by: tuple[str, ...]) -> str | None:
    """None for a host that has neither been reached nor had its OS declared."""
    parts = [host.os or (probed and probed.os)]
    if "release" in by:
        parts.append(host.release or (probed and probed.release))
    if "cpus" in by:
        cpus = host.cpus or (probed and probed.cpus)
        parts.append(f"{cpus}cpus" if cpus else None)
    return re.sub(r"[^\w.]+", "-", "-".join(map(str, parts))) if all(parts) else None


def _ssh_access(
    survey: HostSurvey, old: SshAccess | None, removed_hosts: Collection[str], accept_new_keys: bool
) -> SshAccess:
    old = old or SshAccess(job_key=new_ssh_key(), service_key=new_ssh_key(), jump_key=new_ssh_key())
    pythons = {survey.probed[host].python for host in survey.hosts if host in survey.probed}
    if any(host not in survey.probed for host in survey.hosts):
        pythons.update(old.pythons or [sys.executable])
    routes = tuple(route for route in survey.routes.resolved() if route.name not in removed_hosts)
    return replace(
        old,
        routes=routes,
        known_hosts=survey.routes.known_hosts(),
        pythons=tuple(sorted(pythons, key=lambda path: ("/share/maxrm/" not in path, path))),
        accept_new_keys=accept_new_keys,
        cluster_key=old.cluster_key or new_ssh_key(),
    )
