"""One monitor master with 5,000 hosts, or as many as the argument says, reporting every 5 s.

Each host has its own key and its own CURVE connection over loopback TCP, in a test host's network.
A feed follows, as a scheduler's does. Now and then an owner comes or goes.
"""

import random
import resource
import statistics
import sys
import time

import psutil
import zmq
from msgspec.structs import replace

from maxrm.model.hosts import HostSample
from maxrm.model.pool import HostConfig
from maxrm.monitor_slave.facts import quick_facts
from maxrm.wire import monitoring
from maxrm.wire.codec import encode
from maxrm.wire.sockets import Context, client_socket
from tests.monitor_slave.station import Station, deployments
from tests.rig import Rig

WARM_ROUNDS, ROUNDS = 3, 5
SAMPLE = HostSample(owner="absent", sensor="x11", memory_percent=30, users=("olga",), processes=400)


def connect(context, made):
    sockets = {}
    for name, deployment in made.items():
        socket = client_socket(context, deployment.key, deployment.address.server_key, 5.0)
        socket.connect(monitoring.endpoint(deployment, "Linux", "ws1"))
        sockets[name] = socket
    return sockets


def report_round(sockets, number, chance):
    """Every host reports once, evenly spread. The first report carries the facts."""
    start, facts = time.monotonic(), quick_facts("")
    for index, (name, socket) in enumerate(sockets.items()):
        if index % 5 == 0:
            due = start + monitoring.REPORT_S * index / len(sockets)
            time.sleep(max(due - time.monotonic(), 0))
        owner = "present" if chance.random() < 0.005 else "absent"
        sample = replace(SAMPLE, owner=owner, cpu_percent=100 * chance.random())
        clock = time.monotonic() if (index + number) % 6 == 0 else None
        news = None if number else replace(facts, name=name)
        socket.send(encode(monitoring.Report(1, number, sample, news, clock)))
    time.sleep(max(start + monitoring.REPORT_S - time.monotonic(), 0))


def main(count):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if most < 2 * count + 100:
        sys.exit(f"{count} hosts need {2 * count + 100} descriptors; raise ulimit -n")
    hosts = [HostConfig(name=f"ws{number + 1}") for number in range(count)]
    made, chance, cores = deployments({"ws1": "127.0.0.1"}, hosts), random.Random(1), []
    with Rig("ws1") as rig, Station(rig["ws1"], made["ws1"]) as station:
        station.start_master()
        follower, master = station.follow(), psutil.Process(station.master.pid)
        with rig["ws1"].network():
            context = Context()
            context.set(zmq.MAX_SOCKETS, count + 10)
            sockets = connect(context, made)
        for number in range(WARM_ROUNDS + ROUNDS):
            before, start = sum(master.cpu_times()[:2]), time.monotonic()
            heard = len(follower.reports)
            report_round(sockets, number, chance)
            cores.append((sum(master.cpu_times()[:2]) - before) / (time.monotonic() - start))
        live = sum(sample.owner != "silent" for sample in follower.samples.values())
        print(f"{live} of {count} hosts live, {len(follower.outlooks)} with an outlook;", end=" ")
        print(f"{len(follower.reports) - heard} reports reached the feed in the last round")
        memory_mb = master.memory_info().rss / 1e6
        context.destroy()
    steady = cores[WARM_ROUNDS:]
    print(
        f"master: {statistics.median(steady):.3f} cores (median of {ROUNDS} rounds, "
        f"{min(steady):.3f} to {max(steady):.3f}; at most {max(cores[:WARM_ROUNDS]):.2f} while "
        f"starting), {memory_mb:.0f} MB resident; target: under 0.5 cores and 500 MB"
    )
    print("The fits, once in five minutes for each host, are in benchmarks.curves.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
