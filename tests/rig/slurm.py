"""A real Slurm, inside test hosts. Nothing of it runs on the machine itself."""

import os
import shutil
import subprocess

from tests.rig.polling import eventually

_PROGRAMS = ("munged", "slurmctld", "slurmd", "slurmdbd", "sbatch", "mariadbd")
_FOLDER = "/var/tmp/slurm"
_CONFIG = """\
ClusterName={cluster}
SlurmctldHost={name}
SlurmUser=root
AuthInfo=socket=/run/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldLogFile=/var/log/slurmctld.log
SlurmdLogFile=/var/log/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
EnforcePartLimits=ALL
ReturnToService=2
KillWait=5
MinJobAge=3600
NodeName={nodes} CPUs=8 RealMemory=4000 Features=fast
"""
_PARTITIONS = """\
PartitionName=main Nodes={name} Default=YES
PartitionName=short Nodes={name} MaxTime=30
PartitionName=closed Nodes={name} State=DOWN
PartitionName=wide Nodes=ALL
"""
ONE_PARTITION = "PartitionName=main Nodes=ALL Default=YES\n"
_ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost={name}
AccountingStoragePass=/run/munge.socket
AccountingStorageEnforce=associations,limits
"""
_DATABASE = """\
DbdHost={name}
SlurmUser=root
AuthInfo=socket=/run/munge.socket
LogFile=/var/log/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
_MUNGE_KEY = os.urandom(128)


def why_no_slurm():
    missing = [name for name in _PROGRAMS if not shutil.which(name, path="/usr/sbin:/usr/bin")]
    return f"{', '.join(missing)} not installed; run scripts/test" if missing else None


class Slurm:
    """`host` is the controller, and the only node of the partitions `main`, `short` (30 minutes)
    and `closed`, where jobs wait for ever. `wide` has the `others` as well. `partitions` can name
    other ones.

    `accounting` is the host of a database that several clusters can share. The cluster whose
    controller is on that host starts it, and so must be made first. Only `pool` may then submit.
    """

    def __init__(self, host, *others, cluster="test", accounting=None, partitions=_PARTITIONS):
        self.host = host
        nodes = (host, *others)
        names = ",".join(node.name for node in nodes)
        config = (_CONFIG + partitions).format(
            cluster=cluster, name=host.name, nodes=names, folder=_FOLDER
        )
        config += _ACCOUNTING.format(name=accounting.name) if accounting else ""
        for node in nodes:
            self._prepare(node, config)
        if accounting is host:
            self._start_database()
        if accounting:
            self.manage("add", "cluster", cluster)
            self.manage("add", "user", "pool", "account=root", f"cluster={cluster}")
        self._start_controller()
        for node in nodes:
            _daemon(node, "slurmd", "-D")
        eventually(self._is_ready, "Slurm's nodes")

    def forget_everything(self):
        """Restarts the controller with no jobs, as if their MinJobAge had passed."""
        self._controller.terminate()
        self._controller.wait()
        self._start_controller()

    def jobs(self, name, columns="%i"):
        """A line for each job of this name that Slurm remembers."""
        words = ("squeue", "-h", "-t", "all", f"--name={name}", "-o", columns)
        return self.host.run(*words, user="root").stdout.splitlines()

    def manage(self, *words):
        self.host.run("sacctmgr", "--immediate", *words, user="root")

    def _start_database(self):
        host, folder = self.host, f"{_FOLDER}/database"
        options = (
            "--no-defaults",
            "--user=root",
            f"--datadir={folder}",
            "--innodb-log-file-size=8M",
        )
        host.run("mariadb-install-db", *options, user="root")
        reach = (f"--socket={folder}/socket", "--bind-address=127.0.0.1", "--skip-grant-tables")
        _daemon(host, "mariadbd", *options, *reach, "--innodb-flush-log-at-trx-commit=0")
        eventually(host.path(f"{folder}/socket").exists, "the database")
        settings = host.path("/etc/slurm/slurmdbd.conf")
        settings.write_text(_DATABASE.format(name=host.name))
        settings.chmod(0o600)
        _daemon(host, "slurmdbd", "-D")
        eventually(lambda: self.manage("list", "cluster") or True, "slurmdbd")

    @staticmethod
    def _prepare(node, config):
        node.run("mkdir", "-p", f"{_FOLDER}/state", f"{_FOLDER}/spool", user="root")
        node.path("/etc/slurm/slurm.conf").write_text(config)
        key_file = node.path(f"{_FOLDER}/munge.key")
        key_file.write_bytes(_MUNGE_KEY)
        key_file.chmod(0o400)
        files = {"socket": "/run/munge.socket", "pid-file": "/run/munged.pid"}
        files |= {"key-file": f"{_FOLDER}/munge.key", "seed-file": f"{_FOLDER}/munge.seed"}
        files |= {"log-file": "/var/log/munged.log"}
        options = [f"--{name}={path}" for name, path in files.items()]
        _daemon(node, "munged", "--foreground", "--force", *options)
        eventually(node.path("/run/munge.socket").exists, "munged")

    def _start_controller(self):
        self._controller = _daemon(self.host, "slurmctld", "-D", "-c", "-i")

    def _is_ready(self):
        states = self.host.run("sinfo", "-h", "-N", "-o", "%t", check=False).stdout.split()
        return set(states) == {"idle"}


def _daemon(host, name, *words):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return host.spawn(f"/usr/sbin/{name}", *words, user="root", **quiet)
