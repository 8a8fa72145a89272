"""A real scheduler and monitor master with thousands of hosts, which one process simulates.

Each host has its own key and its own CURVE connection over loopback TCP, in a test host's network.
Every owner is present or has claimed the host, so jobs queue and nothing is launched.
"""

import itertools
import multiprocessing
import os
import random
import resource
import sys
import time

import psutil
import zmq
from msgspec.structs import replace

from maxrm.model.hosts import HostSample
from maxrm.model.pools.config import HostConfig
from maxrm.model.pools.deployment import Membership
from maxrm.monitor_slave.metrics.facts import quick_facts
from maxrm.wire.messages import monitoring
from maxrm.wire.transport.codec import encode
from maxrm.wire.transport.sockets import Context, client_socket, new_key_pair
from tests.monitor_slave.harness import STATE, MonitoredHost, deployments
from tests.rig import Rig, eventually

_SAMPLE = HostSample(owner="present", sensor="x11", users=("olga",), processes=400)
_JOIN = """
import sys
from maxrm.model.pools.deployment import Membership
from maxrm.pool.state import memberships
from maxrm.wire.transport.codec import decode
entry = memberships.Entry(membership=decode(bytes.fromhex(sys.argv[1]), Membership))
memberships.save_entry("lab", entry)
memberships.make_default("lab")
"""


class SimulatedPool:
    """Commands of `pool` on `host` reach the scheduler. Nothing runs until `start`."""

    def __init__(self, count):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        assert most > 2 * count + 100, f"{count} hosts need {2 * count + 100} descriptors"
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        hosts = [HostConfig(name=f"ws{number + 1}") for number in range(count)]
        self._slaves = deployments({"ws1": "127.0.0.1"}, hosts)
        own, key = self._slaves["ws1"], new_key_pair()
        self.deployment = replace(own, secrets=replace(own.secrets, admin_key=key.public))
        self._rig = Rig("ws1")
        self.host = self._rig["ws1"]
        self.folder = self.host.path(STATE)
        self._monitored = MonitoredHost(self.host, self.deployment)
        self._reporter = None
        self.host.python(_JOIN, encode(Membership(address=own.address, key=key)).hex())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._reporter:
            self._reporter.kill()
            self._reporter.join()
        self._rig.close()

    def start(self):
        """Returns once the scheduler knows that every host is up."""
        self._monitored.start_master()
        self.monitor_master = psutil.Process(self._monitored.master.pid)
        self.start_scheduler()
        with self.host.network():
            self._reporter = multiprocessing.get_context("fork").Process(
                target=_report, args=(self._slaves,), daemon=True
            )
            self._reporter.start()
        eventually(self.all_are_up, "all the hosts to report", interval=2, timeout=120)
        return self

    def start_scheduler(self):
        with open(self.folder / "scheduler.log", "a") as log:
            words = (sys.executable, "-m", "maxrm.scheduler", STATE)
            self._scheduler = self.host.spawn(*words, stderr=log)
        self.scheduler = psutil.Process(self._scheduler.pid)

    def kill_scheduler(self):
        self._scheduler.kill()
        self._scheduler.wait()

    def all_are_up(self):
        return all(host["state"] != "down" for host in self.host.json("status")["hosts"])


def _report(slaves):
    os.closerange(3, 1024)  # a rig ends only once every copy of its pipes is closed
    context, sockets = Context(), {}
    context.set(zmq.MAX_SOCKETS, len(slaves) + 10)
    chance, facts, parent = random.Random(1), quick_facts(""), os.getppid()
    for number in itertools.count():
        if os.getppid() != parent:
            return  # or the rig, whose pipes it shares, would outlive a killed benchmark
        start = time.monotonic()
        for index, (name, slave) in enumerate(slaves.items()):
            if index % 5 == 0:
                due = start + monitoring.REPORT_S * index / len(slaves)
                time.sleep(max(due - time.monotonic(), 0))
            if not number:
                sockets[name] = client_socket(context, slave.key, slave.address.server_key, 5.0)
                sockets[name].connect(monitoring.endpoint(slave, "Linux", "ws1"))
            owner = "claimed" if chance.random() < 0.005 else "present"
            sample = replace(_SAMPLE, owner=owner, cpu_percent=100 * chance.random())
            clock = time.monotonic() if (index + number) % 6 == 0 else None
            news = None if number else replace(facts, name=name)
            sockets[name].send(encode(monitoring.Report(1, number, sample, news, clock)))
        time.sleep(max(start + monitoring.REPORT_S - time.monotonic(), 0))
