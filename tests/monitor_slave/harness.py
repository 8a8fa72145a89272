"""Monitors on test hosts, followed as a scheduler would, with no scheduler or runner."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import zmq
from msgspec.structs import replace

from maxrm.model.pools.config import HostConfig, OwnerConfig, PoolConfig
from maxrm.model.pools.deployment import Deployment, PoolAddress, SchedulerSecrets
from maxrm.monitor_master.feed import MonitorFeed
from maxrm.wire import stored
from maxrm.wire.messages import owner
from maxrm.wire.transport.sockets import Context, new_key_pair
from tests.rig import USERS, eventually

STATE = "/var/tmp/maxrm-monitors"
_GUEST = Path(__file__).with_name("guest.py")


def deployments(schedulers, hosts, *, embedded=False, rules=None):
    """Each host's Deployment. `schedulers` maps names to addresses; `hosts` are HostConfigs."""
    server, keys = new_key_pair(), {host.name: new_key_pair() for host in hosts}
    address = PoolAddress(
        pool_id=os.urandom(6).hex(),
        name="lab",
        embedded=embedded,
        schedulers=schedulers,
        port=7410,
        server_key=server.public,
    )
    config = PoolConfig(
        name="lab", hosts=tuple(hosts), schedulers=tuple(schedulers), owner=rules or OwnerConfig()
    )
    slave_keys = {key.public: name for name, key in keys.items()}
    secrets = SchedulerSecrets(server=server, slave_keys=slave_keys, admin_key="")
    return {
        name: Deployment(
            address=address,
            config=config,
            host=name,
            account="pool",
            key=key,
            os_class="Linux",
            os_classes=("Linux",),
            secrets=secrets if name in schedulers else None,
        )
        for name, key in keys.items()
    }


class FeedRecorder:
    """A MonitorFeed, driven by a thread, and all that it has reported."""

    def __init__(self, deployment):
        self._context = Context()
        self.feed = MonitorFeed(self._context, deployment)
        self.reports, self.samples, self.facts, self.outlooks = [], {}, {}, {}
        self._questions, self._closed = [], False
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def forecast(self, host):
        answers = []
        self._questions.append((host, answers.append))
        return eventually(lambda: answers, "a forecast")[0]

    def close(self):
        self._closed = True
        self._thread.join()
        self.feed.close()
        self._context.term()

    def _follow(self):
        while not self._closed:
            zmq.select(self.feed.sockets(), [], [], 0.1)
            while self._questions:
                self.feed.ask_forecast(*self._questions.pop())
            for report in self.feed.receive() + self.feed.tick():
                self.reports.append(report)
                if report.facts:
                    self.facts[report.name] = report.facts
                if report.outlook:
                    self.outlooks[report.name] = report.outlook
                self.samples[report.name] = report.sample


class LineProcess:
    """A process, and the lines that it has printed."""

    def __init__(self, host, *argv, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = host.spawn(*argv, text=True, bufsize=1, **pipes, **options)
        self.lines = []
        threading.Thread(target=self._read, daemon=True).start()

    def write_line(self, line):
        print(line, file=self.process.stdin)

    def close(self):
        self.process.stdin.close()
        self.process.wait()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.lines.append(line.strip())


class FakeSupervisor(LineProcess):
    @property
    def verdicts(self):
        return [json.loads(line) for line in list(self.lines)]

    def told(self, action, cause=""):
        def newest():
            verdict = self.verdicts[-1]
            assert (verdict["action"], verdict["cause"]) == (action, cause), verdict
            return verdict

        return eventually(newest, f"the verdict {action} {cause}", ignoring=(IndexError,))


class MonitoredHost:
    """The services of one test host, which run as `pool`."""

    def __init__(self, host, deployment):
        self.host, self.deployment = host, deployment
        self.slave = self.master = self.follower = None
        host.run("mkdir", "-p", STATE)
        self.configure()

    @classmethod
    def alone(cls, host, *, idle_s=1.0, cpu_percent=None, **config):
        """A pool of this host, started and followed. The hosts share CPUs, so load is off."""
        rules = OwnerConfig(idle_s=idle_s, cpu_percent=cpu_percent)
        hosts = [HostConfig(name=host.name, **config)]
        monitored = cls(host, deployments({host.name: host.ip}, hosts, rules=rules)[host.name])
        monitored.start_master()
        monitored.start_slave()
        monitored.follow()
        return monitored

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.follower.close()

    def configure(self, **config):
        self.deployment = replace(self.deployment, config=replace(self.deployment.config, **config))
        path = self.host.path(STATE) / stored.DEPLOYMENT_FILE
        stored.save(path, self.deployment, sync=False)
        os.chown(path, USERS["pool"], USERS["pool"])
        for service in filter(None, (self.slave, self.master)):
            service.send_signal(signal.SIGHUP)

    def start_master(self):
        self.master = self._start("master", "Linux")

    def start_slave(self, **env):
        self.slave = self._start("slave", **env)

    def restart_slave(self, **env):
        self.slave.kill()
        self.slave.wait()
        self.start_slave(**env)
        eventually(self.status, "the slave")

    def follow(self):
        with self.host.network():
            self.follower = FeedRecorder(self.deployment)
        return self.follower

    def status(self):
        """As root asks for it."""
        with self.host.network():
            link = owner.dial(owner.socket_name(self.deployment.address.pool_id))
        assert link
        with link:
            return owner.ask(link, owner.GetStatus())

    def reports(self, state=None, reason="", timeout=60, **fields):
        """The host's newest sample, once it is as described."""

        def matches():
            sample = self.follower.samples.get(self.host.name)
            assert sample and state in (None, sample.owner) and reason in sample.reason, sample
            assert all(getattr(sample, name) == value for name, value in fields.items()), sample
            return sample

        return eventually(matches, f"a report of {state} {reason} {fields}", timeout=timeout)

    def measure_again(self):
        """Wait for a newer measurement, which a reload brings sooner than the period does."""
        time.sleep(0.5)  # the shortest span that is measured
        seen = self.reports()
        self.configure()
        return eventually(lambda: (new := self.reports()) is not seen and new, "a new sample")

    def guest(self, *command, user="alice", job="7", cpus=1):
        pool_id = self.deployment.address.pool_id
        program = self.host.rig.write("guest.py", _GUEST.read_text())
        words = [program, pool_id, USERS["pool"], job, cpus, *command]
        guest = FakeSupervisor(self.host, sys.executable, *words, user=user)
        eventually(lambda: guest.lines, "a first verdict")
        return guest

    def _start(self, kind, *words, **env):
        with open(self.host.path(STATE) / f"{kind}.log", "a") as log:
            module = ["-m", f"maxrm.monitor_{kind}", STATE, *words]
            env = {"MAXRM_CRIU": "/nonexistent"} | env
            return self.host.spawn(sys.executable, *module, stderr=log, env=env)
