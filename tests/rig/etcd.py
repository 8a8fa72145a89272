"""A pool's etcd on a rig's hosts, without the rest of the pool."""

import os
import shutil
import sys

from maxrm.model.errors import Unavailable
from maxrm.model.pools.config import HostConfig, PoolConfig
from maxrm.model.pools.deployment import Deployment, KeyPair, PoolAddress
from maxrm.pool.state.etcd_plan import arrange
from maxrm.wire import stored
from maxrm.wire.etcd import Etcd, endpoints_of, get, write_tls_files
from tests.rig.network import USERS
from tests.rig.polling import eventually

FOLDER = "/var/tmp/maxrm-etcd"


class EtcdCluster:
    """Clients need their thread to be on a host's network."""

    def __init__(self, rig):
        self.rig, self.plan, self.processes = rig, None, {}

    def arrange(self, *names, **settings):
        """Does what `up` does for a pool of these hosts, the first two being schedulers."""
        hosts = tuple(HostConfig(name=name) for name in names)
        self.config = PoolConfig(name="lab", hosts=hosts, schedulers=names[:2], **settings)
        self.plan = arrange(
            self.config,
            before=self.plan,
            led_by=None,
            addresses={host.name: host.ip for host in self.rig},
            programs=dict.fromkeys(names, "etcd"),
        ).plan
        for name in set(self.processes) - set(self.plan.shared.members):
            self.kill(name)
        for name in self.plan.shared.members:
            if name not in self.processes:
                self.start(name)
        return self

    def deployment(self, name):
        address = PoolAddress(
            pool_id="test", name="lab", embedded=False, schedulers={}, port=7410, server_key=""
        )
        return Deployment(
            address=address,
            config=self.config,
            host=name,
            account="pool",
            key=KeyPair("", ""),
            os_class="",
            os_classes=(),
            etcd=self.plan.access_for(name),
        )

    def start(self, name):
        host = self.rig[name]
        host.run("mkdir", "-p", FOLDER)
        file = host.path(FOLDER) / stored.DEPLOYMENT_FILE
        stored.save(file, self.deployment(name))
        os.chown(file, USERS["pool"], -1)
        with open(host.path(FOLDER) / "etcd.log", "a") as log:
            command = [sys.executable, "-m", "maxrm.pool.etcd_member", FOLDER]
            self.processes[name] = host.spawn(*command, stderr=log)

    def kill(self, name, *, lose_disk=False):
        process = self.processes.pop(name)
        process.kill()
        process.wait()
        if lose_disk:
            shutil.rmtree(self.rig[name].path(FOLDER))

    def client(self, name, *, alone=False):
        """A client with this host's certificate. With `alone` it tries no other member."""
        deployment = self.deployment(name)
        tls = write_tls_files(deployment.etcd, str(self.rig[name].disk)).context()
        return Etcd(lambda: endpoints_of(deployment)[: 1 if alone else None], tls)

    def wait(self):
        """Waits until every member serves. Like the node daemon, this restarts one that exits."""
        for name in self.plan.shared.members:
            client = self.client(name, alone=True)

            def serves(client=client):
                for each, process in list(self.processes.items()):
                    if process.poll() is not None:
                        self.start(each)
                return client.read(get("/"), patience_s=0)

            eventually(serves, f"etcd on {name}", ignoring=[Unavailable])
            client.close()
        return self
