"""A real Slurm of one node, inside a test host. Nothing of it runs on the machine itself."""

import os
import shutil
import subprocess

from tests.rig.polling import eventually

_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
_FOLDER = "/var/tmp/slurm"
_CONFIG = """\
ClusterName=test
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
NodeName={name} CPUs=8 RealMemory=4000 Features=fast
PartitionName=main Nodes=ALL Default=YES
PartitionName=short Nodes=ALL MaxTime=30
PartitionName=closed Nodes=ALL State=DOWN
"""


def why_no_slurm():
    missing = [name for name in _PROGRAMS if not shutil.which(name, path="/usr/sbin:/usr/bin")]
    return f"{', '.join(missing)} not installed; run scripts/test" if missing else None


class Slurm:
    """Its partitions are `main`, `short` (30 minutes) and `closed`, where jobs wait for ever."""

    def __init__(self, host):
        self.host = host
        host.run("mkdir", "-p", f"{_FOLDER}/state", f"{_FOLDER}/spool", user="root")
        key = host.path(f"{_FOLDER}/munge.key")
        key.write_bytes(os.urandom(128))
        key.chmod(0o400)
        config = _CONFIG.format(name=host.name, folder=_FOLDER)
        host.path("/etc/slurm/slurm.conf").write_text(config)
        files = {"socket": "/run/munge.socket", "pid-file": "/run/munged.pid"}
        files |= {"key-file": f"{_FOLDER}/munge.key", "seed-file": f"{_FOLDER}/munge.seed"}
        files |= {"log-file": "/var/log/munged.log"}
        options = [f"--{name}={path}" for name, path in files.items()]
        self._daemon("munged", "--foreground", "--force", *options)
        eventually(host.path("/run/munge.socket").exists, "munged")
        self._start_controller()
        self._daemon("slurmd", "-D")
        eventually(self._is_ready, "Slurm's node")

    def forget_everything(self):
        """Restarts the controller with no jobs, as if their MinJobAge had passed."""
        self._controller.terminate()
        self._controller.wait()
        self._start_controller()

    def jobs(self, name, columns="%i"):
        """A line for each job of this name that Slurm remembers."""
        words = ("squeue", "-h", "-t", "all", f"--name={name}", "-o", columns)
        return self.host.run(*words, user="root").stdout.splitlines()

    def _start_controller(self):
        self._controller = self._daemon("slurmctld", "-D", "-c", "-i")

    def _daemon(self, name, *words):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return self.host.spawn(f"/usr/sbin/{name}", *words, user="root", **quiet)

    def _is_ready(self):
        return "idle" in self.host.run("sinfo", "-h", "-o", "%t", check=False).stdout
