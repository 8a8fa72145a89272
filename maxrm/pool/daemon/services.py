"""Which services a host runs, as a plan for its node daemon."""

import json
import os
import zlib

from msgspec import Struct

from maxrm import __version__
from maxrm.model.pools.deployment import Deployment
from maxrm.pool.daemon.control import module_command
from maxrm.pool.daemon.node_daemon import PLAN_VERSION


class PlannedService(Struct, frozen=True):
    name: str  # its log is NAME.log
    command: list[str]
    reloads: bool = True  # it takes SIGHUP to mean that the deployment has changed
    settings: tuple[
        object, ...
    ] = ()  # those that it reads only at its start, so a change restarts it


def services_of(deployment: Deployment, folder: str) -> list[PlannedService]:
    services = []
    if deployment.etcd and deployment.host in deployment.etcd.members:
        command = module_command("maxrm.pool.etcd_member", folder)
        services.append(PlannedService("etcd", command, False, (deployment.config.etcd_quota_mib,)))
    if deployment.host in deployment.config.schedulers:
        services.append(PlannedService("scheduler", module_command("maxrm.scheduler", folder)))
        services += [
            PlannedService(
                f"monitor-master-{index}", module_command("maxrm.monitor_master", folder, name)
            )
            for index, name in enumerate(deployment.os_classes)
        ]
        if len(deployment.config.hosts) > 1:
            # "tender" is the host recovery service's name in stored plans.
            services.append(PlannedService("tender", module_command("maxrm.pool.tender", folder)))
    services.append(PlannedService("monitor-slave", module_command("maxrm.monitor_slave", folder)))
    return services


def plan_of(deployment: Deployment, folder: str) -> bytes:
    """The contents of the plan file.

    The daemon restarts a service whose entry changes, so "stamp" covers each setting that needs
    a restart.
    """
    address = deployment.address
    basis = (__version__, deployment.host, address.embedded, address.port, address.server_key)
    entries = {
        service.name: {
            "command": service.command,
            "reloads": service.reloads,
            "log": os.path.join(folder, f"{service.name}.log"),
            "stamp": zlib.crc32(repr((*basis, *service.settings)).encode()),
        }
        for service in services_of(deployment, folder)
    }
    return json.dumps({"version": PLAN_VERSION, "services": entries}).encode()
