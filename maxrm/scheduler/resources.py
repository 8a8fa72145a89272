"""The sockets and the configuration that a scheduler has, whether it is master or spare."""

import logging
from dataclasses import dataclass

import zmq

from maxrm.model.pools.deployment import Deployment
from maxrm.monitor_master.feed import MonitorFeed
from maxrm.scheduler.api.server import RpcServer
from maxrm.scheduler.policies import load_policies
from maxrm.wire import stored
from maxrm.wire.join_socket import JoinServer
from maxrm.wire.service_process import ServiceSignals
from maxrm.wire.transport.sockets import Context

log = logging.getLogger(__name__)


@dataclass(slots=True)
class SchedulerResources:
    """They are opened once, so a spare has nothing to bind when it becomes the master."""

    folder: str
    deployment: Deployment
    zmq_context: Context
    server: RpcServer
    joins: JoinServer | None
    feed: MonitorFeed
    signals: ServiceSignals

    @classmethod
    def open(cls, folder: str, signals: ServiceSignals) -> "SchedulerResources":
        deployment = _read_deployment(folder)
        context: Context = zmq.Context()
        server, joins = RpcServer(context, deployment), None
        if not deployment.address.embedded:
            try:
                joins = JoinServer(folder, deployment.address.pool_id)
            except OSError as error:
                log.warning("nobody can join here: another process has the socket (%s)", error)
        feed = MonitorFeed(context, deployment)
        return cls(folder, deployment, context, server, joins, feed, signals)

    def reload(self) -> None:
        """Read the deployment again. Raises, and changes nothing, if it cannot be used."""
        deployment = _read_deployment(self.folder)
        load_policies(deployment.config)
        self.feed.close()
        self.deployment, self.feed = deployment, MonitorFeed(self.zmq_context, deployment)


def _read_deployment(folder: str) -> Deployment:
    return stored.load(f"{folder}/{stored.DEPLOYMENT_FILE}", Deployment)
