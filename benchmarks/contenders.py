"""maxrm and its rivals, each on test hosts of its own, with 8 slots and an ordinary user."""

import json
import os
import select
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.rig import Pool, Rig, eventually
from tests.rig.commands import BIN
from tests.rig.slurm import Slurm, why_no_slurm

SLOTS = 8
RIVALS = Path(os.environ.get("MAXRM_RIVALS", "/opt/maxrm-rivals"))
_PATIENCE_S = 180


class Absent(Exception):
    """This rival is not on the machine."""


class Driver:
    """Calls the methods of a class of driver.py, which runs on `host`."""

    def __init__(self, host, system, *, python=sys.executable, user="pool", **settings):
        self.host, self._system = host, system
        source = Path(__file__).with_name("driver.py").read_text()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = host.spawn(
            python, "-c", source, system, json.dumps(settings), user=user, **pipes
        )

    def __call__(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)
        answered = select.select([self._process.stdout], [], [], _PATIENCE_S)[0]
        answer = answered and self._process.stdout.readline()
        assert answer, f"{self._system} did not finish {method}: {self.host.logs()}"
        return json.loads(answer)


@contextmanager
def maxrm_alone(installation=BIN):
    with Rig("ws1") as rig:
        Pool(
            rig, hosts={"ws1": {"cpus": SLOTS, "dedicated": "true"}}, program=installation / "maxrm"
        ).up()
        yield Driver(rig["ws1"], "Maxrm", python=installation / "python")


@contextmanager
def maxrm_over_ssh(installation=BIN, *, etcd=False):
    """The jobs are movable guests on a workstation that is not the scheduler's."""
    names = ("ws1", "ws2", "ws3")[: 3 if etcd else 2]
    hosts = {name: {} for name in names} | {names[-1]: {"cpus": SLOTS, "tags": "desk"}}
    with Rig(*names) as rig:
        pool = Pool(rig, hosts=hosts, schedulers=names[:-1], program=installation / "maxrm").up()
        eventually(lambda: pool.host_states()[names[-1]] == "available", "a free workstation")
        assert any(p.name() == "etcd" for p in rig["ws1"].processes()) == etcd
        driver = Driver(
            rig[pool.json("status")["master"]],
            "Maxrm",
            python=installation / "python",
            tags=["desk"],
            movable=True,
        )

        def ran_movable():
            driver("start_ms")
            return driver("last_attempt") == {"host": names[-1], "movable": True}

        eventually(ran_movable, "the workstation to take movable jobs")
        yield driver


@contextmanager
def xargs():
    with Rig("ws1") as rig:
        yield Driver(rig["ws1"], "Xargs", slots=SLOTS)


@contextmanager
def hyperqueue():
    """Its wheel has no command line, and the server that the wheel starts keeps no journal."""
    python = RIVALS / "hyperqueue/bin/python"
    if not python.exists():
        raise Absent("run benchmarks/install-rivals")
    with Rig("ws1") as rig:
        yield Driver(rig["ws1"], "HyperQueue", python=python, slots=SLOTS)


@contextmanager
def slurm():
    """It has 8 CPUs, and is set to schedule at once."""
    if reason := why_no_slurm():
        raise Absent(reason)
    with Rig("ws1") as rig:
        Slurm(rig["ws1"])
        yield Driver(rig["ws1"], "Slurm")


_CONDOR_CONFIG = """
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = /var/tmp/condor
LOG = $(LOCAL_DIR)/log
SPOOL = $(LOCAL_DIR)/spool
EXECUTE = $(LOCAL_DIR)/execute
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCAL_DIR)/lock
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
CONDOR_HOST = {ip}
NETWORK_INTERFACE = {ip}
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = *
ALLOW_NEGOTIATOR = *
NUM_CPUS = {slots}
NUM_SLOTS = {slots}
SLOT_TYPE_1 = cpus=1
SLOT_TYPE_1_PARTITIONABLE = false
NUM_SLOTS_TYPE_1 = {slots}
RunBenchmarks = false
# In its favour: with the stock 20 s and 5 s, a lone job waits up to 20 s.
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
"""


@contextmanager
def condor():
    """A personal pool. Inside its host, Debian 13's files lie over this machine's /usr."""
    if not (RIVALS / "condor/usr/sbin/condor_master").exists():
        raise Absent("run benchmarks/install-rivals")
    with Rig("ws1") as rig:
        host = rig["ws1"]
        layers = f"lowerdir={RIVALS}/condor/usr:/usr"
        host.run("mount", "-t", "overlay", "-o", layers, "condor", "/usr", user="root")
        config = host.path("/etc/condor/condor_config")
        config.parent.mkdir(exist_ok=True)
        config.write_text(_CONDOR_CONFIG.format(ip=host.ip, slots=SLOTS))
        folders = [f"/var/tmp/condor/{name}" for name in ("log", "spool", "execute", "lock")]
        host.run("mkdir", "-p", *folders)
        host.spawn("/usr/sbin/condor_master", "-f")

        def ready():
            slots = host.run("condor_status", "-af", "Name", check=False).stdout.split()
            return len(slots) == SLOTS and not host.run("condor_q", check=False).returncode

        eventually(ready, "HTCondor's slots", interval=0.5)
        yield Driver(host, "Condor", python="/usr/bin/python3")
