"""One test host: its own network, processes, mounts, disk and sshd."""

import contextlib
import ctypes
import errno
import os
import shutil
import signal
import struct
import subprocess
import sys
import uuid
from pathlib import Path

import psutil

from tests.rig.commands import PATH, Commands, log_tails
from tests.rig.polling import eventually

_INIT = Path(__file__).with_name("init.sh")
_libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def _entered(pid, kind):
    """Puts this thread in one namespace of a process."""
    with open(f"/proc/thread-self/ns/{kind}") as own, open(f"/proc/{pid}/ns/{kind}") as other:
        if _libc.setns(other.fileno(), 0):
            raise OSError(ctypes.get_errno(), f"cannot enter the {kind} namespace of {pid}")
        try:
            yield
        finally:
            _libc.setns(own.fileno(), 0)


class Host(Commands):
    """A workstation. /home is shared; /var/tmp, /var/log and crontabs survive a power cut.

    `sshd` holds extra lines of sshd_config. `cron` runs a real cron. Without `userns`, users may
    not make user namespaces. Without `maxrm`, the installation is hidden. These four attributes
    and `ssh_port` are read at each boot. With `share`, bindfs shows /home at /run/share too.
    `disk_size`, such as "600m", lets `full` fill /var/tmp.
    """

    def __init__(
        self,
        rig,
        name,
        number,
        *,
        ssh_port=22,
        sshd=(),
        cron=False,
        userns=True,
        maxrm=True,
        share=False,
        disk_size=None,
    ):
        self.rig, self.name, self.number = rig, name, number
        self.ip = f"192.0.2.{number}"
        self.ssh_port, self.sshd, self.cron = ssh_port, sshd, cron
        self.userns, self.has_maxrm, self.share = userns, maxrm, share
        self.disk = rig.folder / "disks" / name
        self.init_pid = None
        self._unshare = None
        self._spawned = []
        for folder in ("etc/ssh", "var/log", "var/spool/cron/crontabs", "var/tmp"):
            (self.disk / folder).mkdir(parents=True)
        if disk_size:
            mount = ["mount", "-t", "tmpfs", "-o", f"size={disk_size}", "disk"]
            subprocess.run([*mount, self.disk / "var/tmp"], check=True)
        (self.disk / "var/tmp").chmod(0o1777)
        with contextlib.suppress(LookupError):
            shutil.chown(self.disk / "var/spool/cron/crontabs", group="crontab")
        (self.disk / "var/spool/cron/crontabs").chmod(0o1730)
        (self.disk / "etc/machine-id").write_text(uuid.uuid4().hex + "\n")
        if rig.clocks:
            (self.disk / "var/tmp/.clock").write_bytes(bytes(8))
        (self.disk / "etc/hostname").write_text(name + "\n")
        self.public_key = rig.make_key(self.disk / "etc/ssh/ssh_host_ed25519_key")

    def __repr__(self):
        return f"<host {self.name}>"

    @property
    def is_up(self):
        return self._unshare is not None

    def boot(self):
        """Returns once sshd listens. Cron then runs the @reboot entries by itself."""
        assert not self.is_up
        self._write_sshd_config()
        shutil.rmtree(self.disk / "tmp", ignore_errors=True)
        (self.disk / "tmp").mkdir()
        (self.disk / "tmp").chmod(0o1777)
        options = ["cron"] * self.cron + ["share"] * self.share + ["no-userns"] * (not self.userns)
        options += [f"hide={sys.prefix}"] * (not self.has_maxrm)
        unshare = ["unshare", "-nmuipf", "--kill-child", "--mount-proc"]
        with open(self.disk / "var/log/boot.log", "w") as log:
            self._unshare = subprocess.Popen(
                [*unshare, "bash", _INIT, self.rig.folder, self.name, *options],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env={"PATH": PATH},
                cwd="/",
                start_new_session=True,
            )
        self._expect(b"mounted\n")
        self.init_pid = psutil.Process(self._unshare.pid).children()[0].pid
        self.rig.plug_in(self)
        self._unshare.stdin.write(b"\n")
        self._expect(b"booted\n")
        eventually(self.path("/run/sshd.pid").exists, f"sshd on {self.name}", interval=0.005)

    def power_cut(self):
        """Ends every process at once. Peers get no goodbye, not even a TCP reset."""
        if not self.is_up:
            return
        if self.init_pid is not None:
            self.rig.pull_cable(self, lambda: os.kill(self.init_pid, signal.SIGKILL))
        self._unshare.stdin.close()
        # A PID namespace ends only when all its processes have been reaped, ours included.
        for process in self._spawned:
            process.wait()
        self._unshare.wait()
        self._unshare.stdout.close()
        self._unshare, self.init_pid, self._spawned = None, None, []

    def reboot(self):
        self.power_cut()
        self.boot()

    def certify(self, *options):
        """Signs the host's key with these options of ssh-keygen, and reboots it.

        Returns the public key of the rig's authority.
        """
        authority, key = self.rig.folder / "authority", "etc/ssh/ssh_host_ed25519_key"
        if not authority.exists():
            self.rig.make_key(authority)
        sign = ["ssh-keygen", "-q", "-s", authority, "-I", self.name, *options]
        subprocess.run([*sign, self.disk / f"{key}.pub"], check=True)
        self.sshd = [f"HostCertificate /{key}-cert.pub", *self.sshd]
        self.reboot()
        return Path(f"{authority}.pub").read_text().strip()

    def spawn(self, *argv, user="pool", env=None, cwd=None, **popen):
        """Starts a command in the user's home, and returns the Popen of that very process."""
        assert self.is_up, f"{self.name} is off"
        home = f"/home/{user}"
        variables = {"PATH": PATH, "HOME": home, "USER": user, "LOGNAME": user}
        variables |= {"SHELL": "/bin/bash", "LANG": "C.UTF-8", "MAXRM_DEBUG": "1"} | (env or {})
        enter = ["nsenter", "-t", str(self.init_pid), "-m", "-n", "-u", "-i", "-r"]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        words = [word if isinstance(word, bytes) else str(word) for word in argv]
        popen = {"stdin": subprocess.DEVNULL, "start_new_session": True, "umask": 0o022} | popen
        with _entered(self.init_pid, "pid"):
            process = subprocess.Popen(
                [*enter, *become, "env", "-C", str(cwd or home), *words],
                env={key: str(value) for key, value in variables.items()},
                **popen,
            )
        self._spawned = [p for p in self._spawned if p.returncode is None] + [process]
        return process

    def network(self):
        """A context in which this thread's new sockets and children are on this host's network.

        Names still resolve as on the real machine, so use the hosts' `ip`.
        """
        return _entered(self.init_pid, "net")

    def path(self, inside):
        """Where the test process finds a file of this host."""
        inside = Path(inside).relative_to("/")
        if inside.parts[0] == "home":
            return self.rig.folder / inside
        return Path(f"/proc/{self.init_pid}/root", inside) if self.is_up else self.disk / inside

    def processes(self, words=""):
        """The live psutil processes whose command line contains `words`, oldest first.

        They can be killed, suspended and resumed. Their pids are the real machine's.
        """
        network = os.readlink(f"/proc/{self.init_pid}/ns/net")
        found = []
        for pid in set(psutil.pids()) - {self.init_pid, self._unshare.pid}:
            with contextlib.suppress(OSError, psutil.Error):
                if os.readlink(f"/proc/{pid}/ns/net") == network:
                    process = psutil.Process(pid)
                    if words in " ".join(process.cmdline()):
                        found.append((process.create_time(), pid, process))
        return [process for _, _, process in sorted(found)]

    def kill(self, words, sig=signal.SIGKILL):
        """Signals the oldest process whose command line contains `words`, and returns it."""
        process = eventually(lambda: self.processes(words), f"{words!r} on {self.name}")[0]
        process.send_signal(sig)
        return process

    def set_clock(self, offset_s):
        """Puts the wall clock this far from the true time. The Rig needs `clocks=True`.

        Programs that bypass the C library, such as etcd, do not see it.
        """
        with open(self.disk / "var/tmp/.clock", "r+b") as file:
            file.write(struct.pack("q", offset_s))

    def small_disk(self, folder, size="8m"):
        """Mounts an empty, small disk that all may write to. It is gone after a power cut."""
        self.run("mkdir", "-p", folder, user="root")
        self.run("mount", "-t", "tmpfs", "-o", f"size={size}", "small", folder, user="root")

    @contextlib.contextmanager
    def full(self, folder):
        """A context in which a `small_disk` has no room left."""
        assert shutil.disk_usage(self.path(folder)).total <= 2**30, "not a small disk"
        ballast = self.path(folder) / ".ballast"
        with open(ballast, "ab", buffering=0) as file:
            with contextlib.suppress(OSError):  # quicker than writing, unless others are writing
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(ballast).free)
            try:
                while True:
                    file.write(bytes(65536))
            except OSError as error:
                assert error.errno == errno.ENOSPC
        try:
            yield
        finally:
            ballast.unlink()

    def file_server(self, folder, source):
        """Shows `source` at `folder` through bindfs, and returns that process.

        While it is suspended, whatever touches the folder waits, as with a dead NFS server.
        """
        self.run("mkdir", "-p", folder, user="root")
        self.spawn("bindfs", "-f", "-o", "allow_other", source, folder, user="root")
        eventually(lambda: f" {folder} " in Path(f"/proc/{self.init_pid}/mounts").read_text())
        return self.processes(f"{source} {folder}")[0]

    def logs(self):
        tails = log_tails(self.path("/var/tmp"), "maxrm-*/**/*.log")
        tails |= log_tails(self.disk / "var/log", "*.log", lines=5)
        return {f"{self.name}: {name}": tail for name, tail in tails.items()}

    def _expect(self, line):
        if self._unshare.stdout.readline() != line:
            raise AssertionError(f"{self.name} did not boot: {self.logs()}")

    def _write_sshd_config(self):
        # sshd takes the first value of each option. The rest is Debian's default, less PAM.
        lines = [line for line in self.sshd if not line.startswith("Match")]
        lines += [f"Port {self.ssh_port}", "HostKey /etc/ssh/ssh_host_ed25519_key"]
        lines += ["PasswordAuthentication no", "KbdInteractiveAuthentication no", "PrintMotd no"]
        lines += ["X11Forwarding yes", "AcceptEnv LANG LC_*", f"SetEnv PATH={PATH}"]
        lines += ["Subsystem sftp /usr/lib/openssh/sftp-server"]
        lines += [line for line in self.sshd if line.startswith("Match")]
        (self.disk / "etc/ssh/sshd_config").write_text("\n".join(lines) + "\n")
