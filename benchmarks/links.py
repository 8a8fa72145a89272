"""What 1,000 SSH links, or $MAXRM_BENCH_LINKS, cost the launcher.

Each link is a real session of a real sshd. One machine cannot hold a thousand runners, so a shell
line stands in for each: it greets, and sends a Roster every 30 s as a busy runner does.
"""

import os
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.figures import Figure, Target
from benchmarks.process_usage import percents_of_a_core, resident_mb
from maxrm.wire.messages import launcher, link, orders
from maxrm.wire.transport.frames import frame
from tests.launch.bench import Bench
from tests.rig import Rig

SERVERS = 8
LINKS = int(os.environ.get("MAXRM_BENCH_LINKS", 1000))


def measure():
    names = [f"ws{number}" for number in range(SERVERS)]
    with Rig(*names) as rig, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        public = rig.make_key(folder / "key")
        rig.write("greeting", link.GREETING, user="alice")
        rig.write("roster", frame(orders.Roster(0.0)), user="alice")
        line = "exec sh -c 'cat greeting; while cat roster; do sleep 30; done'"
        rig.write(".ssh/authorized_keys", f'command="{line}" {public}\n', user="alice", mode=0o600)
        (folder / "known").write_text("".join(f"{h.ip} {h.public_key.strip()}\n" for h in rig))
        hosts = {f"host{n}": rig[names[n % SERVERS]].ip for n in range(LINKS)}
        files = {"job_key_file": folder / "key", "known_hosts_file": folder / "known"}
        with rig["ws0"].network():
            bench = Bench(folder, hosts, ssh_config_file="/dev/null", **files).start()
        try:
            yield from hold(bench, list(hosts))
        finally:
            bench.close()


def hold(bench, hosts):
    process = psutil.Process(bench.process.pid)
    began = time.monotonic()
    bench.send(*(launcher.Connect("alice", host) for host in hosts))
    waiting = set(hosts)
    while waiting:
        message = bench.take(lambda _: True)
        assert isinstance(message, launcher.Reported), message
        waiting.discard(message.host)
    yield Figure(f"{LINKS:,} SSH links: opening all", [time.monotonic() - began], "s")
    opening_ms = sum(process.cpu_times()[:4]) / LINKS * 1000
    yield Figure("... the scheduler host's CPU to open one", [opening_ms], "ms")
    percents = percents_of_a_core({"launcher": [process]}, 3, 10)["launcher"]
    yield Figure("... launcher, CPU", percents, "% of a core")
    yield Figure("... launcher, memory", [resident_mb(process)], "MB")
    yield Figure("... launcher, threads", [process.num_threads()], "")
    yield Figure("... launcher, descriptors", [process.num_fds()], "")
    news = bench.inbox + bench.process.receive()
    lost = sum(isinstance(each, launcher.LinkDown) for each in news)
    yield Figure("... links still open", [LINKS - lost], "", [Target(LINKS, at_least=True)])
