"""What SSH links cost the launcher: `python -m benchmarks.links [COUNT]`.

Each link is a real session of a real sshd. One machine cannot hold a thousand runners, so a shell
line stands in for each: it greets, and sends a Roster every 30 s as a busy runner does.
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from maxrm.wire import launcher, link, orders
from maxrm.wire.frames import frame
from tests.launch.bench import Bench
from tests.rig import Rig

SERVERS = 8
QUIET_S = 10


def main(count: int) -> None:
    names = [f"ws{number}" for number in range(SERVERS)]
    with Rig(*names) as rig, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        public = rig.make_key(folder / "key")
        rig.write("greeting", link.GREETING, user="alice")
        rig.write("roster", frame(orders.Roster(0.0)), user="alice")
        line = "exec sh -c 'cat greeting; while cat roster; do sleep 30; done'"
        rig.write(".ssh/authorized_keys", f'command="{line}" {public}\n', user="alice", mode=0o600)
        (folder / "known").write_text("".join(f"{h.ip} {h.public_key.strip()}\n" for h in rig))
        hosts = {f"host{n}": rig[names[n % SERVERS]].ip for n in range(count)}
        files = {"job_key_file": folder / "key", "known_hosts_file": folder / "known"}
        with rig["ws0"].network():
            bench = Bench(folder, hosts, ssh_config_file="/dev/null", **files).start()
        try:
            measure(bench, list(hosts))
        finally:
            bench.close()


def measure(bench: Bench, hosts: list[str]) -> None:
    process = psutil.Process(bench.process.pid)
    began = time.monotonic()
    bench.send(*(launcher.Connect("alice", host) for host in hosts))
    waiting = set(hosts)
    while waiting:
        message = bench.take(lambda _: True)
        assert isinstance(message, launcher.Reported), message
        waiting.discard(message.host)
    print(
        f"{len(hosts)} links opened in {time.monotonic() - began:.1f} s, "
        f"using {sum(process.cpu_times()[:4]):.1f} s of the scheduler host's CPU"
    )
    print(
        f"held: {process.cpu_percent(QUIET_S):.1f}% of a core, "
        f"{process.memory_info().rss / 2**20:.0f} MiB, {process.num_threads()} threads, "
        f"{process.num_fds()} descriptors"
    )
    lost = [each for each in bench.process.receive() if isinstance(each, launcher.LinkDown)]
    assert not lost, lost[0]


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
