"""Debian 13 workstations under QEMU's emulation, from the disks of scripts/vms/build-images.

ws1 serves the homes over NFS. Emulation is about twenty times slower than the real thing, so tests
assert outcomes and shares of the CPU, never latencies.
"""

import shlex
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.rig.commands import Commands
from tests.rig.polling import eventually

PYTHON = "/opt/maxrm/bin/python"
PATIENCE_S = 400
# QEMU's models, oldest first. Their registers take 512, 832 and 2,696 bytes in a signal frame.
OLD, MIDDLE, NEW = "Nehalem", "Haswell", "max,la57=off"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class SlowCommands(Commands):
    def run(self, *argv, timeout=None, **options):
        return super().run(*argv, timeout=PATIENCE_S, **options)

    def python(self, source, *args, **options):
        return self.run(PYTHON, "-c", source, *args, **options).stdout.strip()

    def job_in(self, job_id, *states, **options):
        return super().job_in(job_id, *states, timeout=PATIENCE_S, **options)


class Machine(SlowCommands):
    """Commands run in a real SSH session of their user, which stays open until `log_out`."""

    def __init__(self, images, folder, number):
        self.name, self.cpu = f"ws{number}", MIDDLE if number == 1 else OLD
        self._images, self._folder, self._number = images, folder, number
        self._port = free_port()
        self._pid_file = folder / f"{self.name}.pid"  # QEMU removes it as it exits

    @property
    def is_up(self):
        return self._pid_file.exists()

    def power_on(self):
        number, folder = self._number, self._folder
        lab = f"local.path={folder}/ws{number}.net,remote.path={folder}/ws{3 - number}.net"
        options = f"""
            -accel tcg -cpu {self.cpu} -smp 1 -m 1536 -nodefaults -display none -daemonize
            -pidfile {self._pid_file} -serial file:{folder}/{self.name}.log -device virtio-rng-pci
            -kernel {self._images}/vmlinuz -initrd {self._images}/initrd.img
            -drive file={self._disk("system")},if=virtio,cache=unsafe
            -drive file={self._disk("maxrm")},if=virtio,cache=unsafe
            -netdev dgram,id=lab,local.type=unix,remote.type=unix,{lab}
            -device virtio-net-pci,netdev=lab,mac=52:54:00:00:01:0{number},romfile=
            -netdev user,id=tests,restrict=on,hostfwd=tcp:127.0.0.1:{self._port}-:22
            -device virtio-net-pci,netdev=tests,mac=52:54:00:00:02:01,romfile=
        """
        # GNOME never suspends what it knows to be a virtual machine.
        kernel = "root=/dev/vda rw console=ttyS0 quiet mitigations=off gnome.is_vm=0"
        command = ["qemu-system-x86_64", *options.split()]
        command += ["-append", f"{kernel} systemd.hostname={self.name}"]
        started = subprocess.run(command, capture_output=True, text=True)
        assert started.returncode == 0, started.stderr

    def wait_for_boot(self):
        def has_booted():
            state = self.root("systemctl is-system-running --wait", check=False)
            return state in ("running", "degraded") and self.root("ls -d /home/pool/.")

        eventually(has_booted, f"{self.name} to boot", timeout=PATIENCE_S, interval=2)

    def shut_down(self):
        """An orderly shutdown, as its owner would ask for it."""
        self.root("systemctl poweroff", check=False)
        eventually(lambda: not self.is_up, f"{self.name} to power off", timeout=PATIENCE_S)
        self.log_out()

    def power_cut(self):
        self.log_out()
        if self.is_up:
            subprocess.run(["kill", self._pid_file.read_text().strip()], check=True)
            eventually(lambda: not self.is_up, f"QEMU of {self.name} to exit")

    def log_out(self, user="*"):
        for control in self._folder.glob(f"{self.name}-{user}.ssh"):
            subprocess.run(["ssh", "-S", control, "-O", "exit", "any"], capture_output=True)

    def spawn(self, *argv, user="pool", **popen):
        settings = [
            f"ControlPath={self._folder}/{self.name}-{user}.ssh",
            *("ControlMaster=auto", "ControlPersist=yes", "BatchMode=yes", "ConnectTimeout=60"),
            *("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"),
        ]
        ssh = ["ssh", "-F", "none", "-i", self._images / "key", "-p", str(self._port)]
        ssh += [f"-o{setting}" for setting in settings]
        line = f"MAXRM_DEBUG=1 exec {shlex.join(map(str, argv))}"
        popen = {"stdin": subprocess.DEVNULL} | popen
        return subprocess.Popen([*ssh, f"{user}@127.0.0.1", line], **popen)

    def root(self, line, **options):
        return self.sh(line, user="root", **options)

    def logs(self):
        tails = "tail -n 25 /var/tmp/maxrm-*/*/*.log /var/tmp/maxrm-*/*/runner/*.log"
        shown = self.root(f"{tails}; journalctl -q -n 40", check=False) if self.is_up else "off"
        return {self.name: shown}

    def _disk(self, name):
        path = self._folder / f"{self.name}-{name}.qcow2"
        if not path.exists():
            backing = ["-b", self._images / f"{name}.img", "-F", "raw"]
            subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", *backing, path], check=True)
        return path


class Lab(SlowCommands):
    """A pool of ws1, which schedules, and ws2. Commands run as alice on ws1."""

    # Emulated services alone can fill the one CPU, so load says nothing of an owner.
    POOL_FILE = """<pool name="lab">
      <owner cpu="off" idle="20s" grace="10m"/>
      <host hostname="ws1" cpus="6" speed="1"/>
      <host hostname="ws2" cpus="6" speed="1"/>
    </pool>"""

    def __init__(self, images, folder):
        self.ws1, self.ws2 = self.machines = [Machine(Path(images), folder, n) for n in (1, 2)]

    def start(self):
        for machine in self.machines:
            machine.power_on()
        for machine in self.machines:
            machine.wait_for_boot()
        self.write("resources.xml", self.POOL_FILE, user="pool")
        self.maxrm("up", user="pool")
        self.maxrm("join", "ws1")
        self.wait_for_hosts()

    def stop(self):
        for machine in self.machines:
            machine.power_cut()

    def spawn(self, *argv, user="alice", **popen):
        return self.ws1.spawn(*argv, user=user, **popen)

    def write(self, path, content, user="alice"):
        """Writes an executable file, relative to the user's home."""
        data = content.encode() if isinstance(content, str) else content
        self.run("install", "/dev/stdin", path, input=data, text=False, user=user)

    def compile(self, name, *flags):
        """Builds programs/NAME.c here, and returns its path on the machines."""
        source = Path(__file__).with_name("programs") / f"{name}.c"
        with tempfile.NamedTemporaryFile() as built:
            subprocess.run(["gcc", "-O1", "-o", built.name, source, *flags], check=True)
            self.write(name + "".join(flags), Path(built.name).read_bytes())
        return f"/home/alice/{name}{''.join(flags)}"

    def wait_for_hosts(self):
        """Waits until both hosts take jobs, and have found that they can checkpoint."""

        def are_ready():
            found = [(host["state"], host["checkpoint_problem"]) for host in self.json("hosts")]
            assert found == [("available", None)] * 2, found
            return True

        eventually(are_ready, "the hosts to be ready", timeout=PATIENCE_S, interval=3)

    def fit_cpu(self, model):
        """Gives ws2 this CPU, which takes a reboot unless it has it already."""
        if self.ws2.cpu != model:
            self.ws2.shut_down()
            self.ws2.cpu = model
            self.ws2.power_on()
            self.ws2.wait_for_boot()
            self.wait_for_hosts()

    def start_job(self, host, *words):
        """Submits a job that starts on this host and is free to move. It must print "ready"."""
        other = "ws2" if host == "ws1" else "ws1"
        self.maxrm("admin", "drain", other, user="pool")
        try:
            job = self.submit(*words)
            self.wait_for_output(job, "ready")
        finally:
            self.maxrm("admin", "resume", other, user="pool")
        return job

    def let_go(self, job):
        """Makes the file for which the tests' jobs wait, and returns the job once it has ended."""
        self.run("touch", f"go-{job}")
        self.maxrm("wait", job, check=False)
        return self.job(job)

    def output(self, job):
        """The job's output, read on the file server's own disk, which no cache hides."""
        return self.ws1.root(f"cat /srv/home/alice/maxrm-{job}.out /srv/home/alice/maxrm-{job}.err")

    def wait_for_output(self, job, text):
        def is_there():
            output = self.output(job)
            assert text in output, output
            return output

        return eventually(is_there, f"job {job} to print {text}", timeout=PATIENCE_S, interval=1)
