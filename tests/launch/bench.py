"""Plays the scheduler to a real launcher."""

import os
import select
import time

from maxrm.client.jobs.launcher_channel import LauncherChannel
from maxrm.launch.process import LauncherProcess
from maxrm.model.pools.config import HostConfig, PoolConfig
from maxrm.model.pools.deployment import Deployment, Membership, PoolAddress, SchedulerSecrets
from maxrm.wire import stored
from maxrm.wire.messages import launcher, orders
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.transport.sockets import new_key_pair

PATIENCE_S = 60


class Bench:
    """`hosts` maps names to declared IPs. The launcher's own host is "here", and its user "me"."""

    def __init__(self, folder, hosts=None, *, state_root=None, **ssh_files):
        self.folder, self.inbox, self.process = str(folder), [], None
        server = new_key_pair()
        self.address = PoolAddress(
            pool_id="test" + os.urandom(6).hex(),
            name="bench",
            embedded=hosts is None,
            schedulers={"here": "127.0.0.1"},
            port=7410,
            server_key=server.public,
        )
        configs = tuple(HostConfig(name=name, ip=ip) for name, ip in (hosts or {}).items())
        self.deployment = Deployment(
            address=self.address,
            config=PoolConfig(
                name="bench", hosts=configs, schedulers=("here",), state_dir=state_root
            ),
            host="here",
            account="me",
            key=new_key_pair(),
            os_class="linux",
            os_classes=("linux",),
            secrets=SchedulerSecrets(
                server=server,
                slave_keys={},
                admin_key="",
                **{name: str(path) for name, path in ssh_files.items()},
            ),
        )
        self.save()
        self._connections = []

    def save(self):
        stored.save(os.path.join(self.folder, stored.DEPLOYMENT_FILE), self.deployment, sync=False)

    def start(self, epoch=1):
        self.process, self.inbox = LauncherProcess(self.folder, epoch), []
        return self

    def close(self):
        self.process.close()
        for connection in self._connections:
            connection.close()

    def send(self, *messages):
        self.process.send(list(messages))

    def take(self, wanted):
        """The first message, past or to come, for which `wanted` is true."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            for index, message in enumerate(self.inbox):
                if wanted(message):
                    return self.inbox.pop(index)
            left_s = max(deadline - time.monotonic(), 0)
            assert select.select([self.process], [], [], left_s)[0], self.inbox
            self.inbox += self.process.receive()

    def report(self, kind, user, host):
        """The next such report of a link, or the LinkDown that comes instead."""

        def wanted(message):
            if (getattr(message, "user", ""), getattr(message, "host", "")) != (user, host):
                return False
            return isinstance(message, launcher.LinkDown) or isinstance(message.report, kind)

        message = self.take(wanted)
        return getattr(message, "report", message)

    def connect(self, user, host):
        """A Roster, or LinkDown."""
        self.send(launcher.Connect(user, host))
        return self.report(orders.Roster, user, host)

    def run(self, user, host, job, *command):
        """Runs a job that must start, and returns how it ended."""
        roster = self.connect(user, host)
        assert isinstance(roster, orders.Roster), roster
        launch = orders.Launch(command=command, environment=b"PATH=/usr/bin:/bin")
        self.send(
            launcher.Deliver(user, host, orders.StartAttempt(job, 1, launch, roster.clock, 600))
        )
        end = self.report(orders.AttemptEnded, user, host)
        self.send(launcher.Deliver(user, host, orders.ForgetAttempt(job, 1)))
        return end

    def call(self, key, host, service):
        """A client's channel."""
        connection = RpcClient(Membership(address=self.address, key=key), PATIENCE_S)
        self._connections.append(connection)
        channel = LauncherChannel(connection)
        channel.dial(host, service)
        return channel
