"""A network of test hosts, with their accounts and shared home.

The switch is a bridge in a network namespace of its own, so any number of rigs run side by side
and none can reach, or be reached from, the real machine's network.
"""

import compileall
import functools
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar

import maxrm
from tests.rig.commands import PATH
from tests.rig.host import Host

USERS = {"pool": 61001, "alice": 61002, "bob": 61003, "owner": 61004}
_TOOLS = f"{PATH}:/usr/sbin:/sbin"


@functools.cache
def why_no_rig():
    """Why this machine cannot build test hosts, or None if it can."""
    if sys.platform != "linux" or os.geteuid():
        return "test hosts need root on Linux; run scripts/test"
    for tool in ("sshd", "ip", "unshare", "nsenter", "setpriv"):
        if not shutil.which(tool, path=_TOOLS):
            return f"test hosts need {tool}; run scripts/test"
    if subprocess.run(["unshare", "-nmuipf", "--mount-proc", "true"]).returncode:
        return "this machine does not allow namespaces"
    return None


@functools.cache
def _compile_maxrm():
    # The hosts' users cannot write bytecode, and would compile every module at every start.
    package = Path(maxrm.__file__).parent
    if package.stat().st_uid == os.geteuid():
        compileall.compile_dir(package, quiet=2)


class Rig:
    """Booted hosts, by name. `options` are those of Host, for each of them.

    Every account in USERS can log in to every host with its key, and knows every host's key.
    """

    open: ClassVar[list["Rig"]] = []

    def __init__(self, *names, clocks=False, **options):
        _compile_maxrm()
        self.clocks = clocks
        self.folder = Path(tempfile.mkdtemp(prefix="rig-", dir="/var/tmp"))
        self.hosts = {}
        self._bridges = itertools.count(1)
        # It tidies up when its stdin closes, even if the test process was killed.
        script = """echo; read -r _; umount --lazy "$0"/disks/*/var/tmp 2>/dev/null
            rm -rf "$0" 2>/dev/null || { sleep 2; rm -rf "$0"; }"""
        self._switch = subprocess.Popen(
            ["unshare", "-n", "sh", "-c", script, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        Rig.open.append(self)
        try:
            self._switch.stdout.readline()
            self._ip(self._switch.pid, "link add br0 up type bridge")
            self._make_accounts()
            if clocks:
                self._make_clocks()
            with ThreadPoolExecutor() as threads:
                list(threads.map(Host.boot, [self._make_host(name, options) for name in names]))
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def __getitem__(self, name) -> Host:
        return self.hosts[name]

    def __iter__(self):
        return iter(list(self.hosts.values()))

    def add(self, name, *, boot=True, **options) -> Host:
        host = self._make_host(name, options)
        if boot:
            host.boot()
        return host

    def home(self, user="pool") -> Path:
        """Where the test process finds /home/USER."""
        return self.folder / "home" / user

    def write(self, name, content, *, user="pool", mode=0o644):
        """Writes a file of the user's in their home, and returns its path on the hosts."""
        path = self.home(user) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        for made in (Path(name), *Path(name).parents):
            os.chown(self.home(user) / made, USERS[user], USERS[user])
        return f"/home/{user}/{name}"

    def partition(self, *names):
        """Cuts these hosts off from the rest, silently. They still reach each other."""
        bridge = f"br{next(self._bridges)}"
        moves = [f"link set port{self[name].number} master {bridge}" for name in names]
        self._ip(self._switch.pid, f"link add {bridge} up type bridge", *moves)

    def heal(self, *names):
        """Puts these hosts, or all, back on the main network."""
        hosts = [self[name] for name in names or self.hosts]
        moves = [f"link set port{host.number} master br0" for host in hosts if host.is_up]
        self._ip(self._switch.pid, *moves)

    def logs(self):
        return {name: tail for host in self for name, tail in host.logs().items()}

    def close(self):
        if self in Rig.open:
            Rig.open.remove(self)
            with ThreadPoolExecutor() as threads:
                list(threads.map(Host.power_cut, self))
            self._switch.communicate()

    def plug_in(self, host):
        # A fixed MAC address keeps the neighbours' ARP caches true over a reboot.
        peer = f"peer name eth0 address 02:00:00:00:00:{host.number:02x} netns {host.init_pid}"
        self._ip(self._switch.pid, f"link add port{host.number} up master br0 type veth {peer}")
        address = f"addr add {host.ip}/24 brd + dev eth0"
        self._ip(host.init_pid, "link set lo up", address, "link set eth0 up")

    def pull_cable(self, host, then):
        """Calls `then` as soon as the host can send nothing more."""
        self._ip(self._switch.pid, f"link set port{host.number} down", check=False)
        then()
        self._ip(self._switch.pid, f"link del port{host.number}", check=False)

    @staticmethod
    def make_key(path):
        """Makes an SSH key pair, and returns the public half."""
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True
        )
        return Path(f"{path}.pub").read_text().strip()

    @staticmethod
    def _ip(pid, *commands, check=True):
        done = subprocess.run(
            ["nsenter", "-t", str(pid), "-n", "ip", "-batch", "-"],
            input="\n".join(commands),
            env={"PATH": _TOOLS},
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stderr

    def _make_host(self, name, options):
        host = self.hosts[name] = Host(self, name, len(self.hosts) + 11, **options)
        with open(self.folder / "etc/hosts", "a") as hosts:
            hosts.write(f"{host.ip} {name}\n")
        known = [name, host.ip]
        if host.ssh_port != 22:
            known = [f"[{each}]:{host.ssh_port}" for each in known]
        for user in USERS:
            with open(self.home(user) / ".ssh/known_hosts", "a") as file:
                file.write(f"{','.join(known)} {host.public_key}\n")
        return host

    def _make_clocks(self):
        source, etc = Path(__file__).with_name("clock.c"), self.folder / "etc"
        subprocess.run(
            ["gcc", "-O", "-shared", "-fPIC", "-o", etc / "clock.so", source], check=True
        )
        (etc / "ld.so.preload").write_text("/etc/clock.so\n")

    def _make_accounts(self):
        def system(database):
            lines = Path("/etc", database).read_text().splitlines()
            return [line for line in lines if line.split(":")[0] not in {"root", *USERS}]

        ids = {"root": 0} | USERS
        passwd = [f"{u}:x:{n}:{n}::/home/{u}:/bin/bash" for u, n in ids.items()] + system("passwd")
        files = {
            "passwd": passwd,
            "group": [f"{user}:x:{n}:" for user, n in ids.items()] + system("group"),
            "shadow": [f"{line.split(':')[0]}:*:19000::::::" for line in passwd],
            "hosts": ["127.0.0.1 localhost"],
            "nsswitch.conf": [f"{kind}: files" for kind in ("passwd", "group", "shadow", "hosts")],
            "crontab": [],
            "pam.d/cron": [f"{k} required pam_permit.so" for k in ("auth", "account", "session")],
            "profile.d/rig.sh": [f"PATH={PATH}"],
        }
        # The machine's own periodic jobs must not run on the test hosts.
        files |= {f"cron.d/{job.name}": [] for job in Path("/etc/cron.d").glob("*")}
        for name, lines in files.items():
            path = self.folder / "etc" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(line + "\n" for line in lines))
        self.home("root").mkdir(parents=True)
        for user, uid in USERS.items():
            ssh = self.home(user) / ".ssh"
            ssh.mkdir(mode=0o700, parents=True)
            key = self.make_key(ssh / "id_ed25519")
            self.write(".ssh/authorized_keys", key + "\n", user=user, mode=0o600)
            self.write(".ssh/known_hosts", "", user=user)
            for path in ssh.iterdir():
                os.chown(path, uid, uid)
