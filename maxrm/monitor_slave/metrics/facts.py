"""A host's fixed properties. The quick ones are read at once, and the slow ones by probes."""

import os
import platform
import socket
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

import msgspec
import psutil

from maxrm import __version__
from maxrm.model.errors import InvalidInput, NewerFormat
from maxrm.model.hosts import HostFacts
from maxrm.model.programs import SENDMAIL
from maxrm.system.linux import cpu
from maxrm.wire import stored

_ASSUMED_MBIT_S = 1000.0
_ASSUMED_WIRELESS_MBIT_S = 100.0
_PROBE_TIMEOUT_S = 120.0


class Interface(NamedTuple):
    name: str
    ip: str
    mac: str
    mbit_s: float


def quick_facts(name: str) -> HostFacts:
    system = os.uname()
    return HostFacts(
        name=name,
        os=system.sysname,
        release=_release() or system.release,
        arch=system.machine,
        cpus=len(os.sched_getaffinity(0)),
        memory_mib=psutil.virtual_memory().total >> 20,
        cpu_flags=cpu.flags(),
        version=__version__,
        booted_at=psutil.boot_time(),
        has_sendmail=SENDMAIL.find() is not None,
    )


def _release() -> str:
    fields: dict[str, str] = {}
    with suppress(OSError):
        fields = platform.freedesktop_os_release()
    name = fields.get("NAME", "").removesuffix(" GNU/Linux").removesuffix(" Linux")
    return f"{name} {fields.get('VERSION_ID', '')}".strip()


def find_interface(towards: str | None = None) -> Interface:
    """The interface that leads to a host, or else the first one that is up. Sends nothing."""
    source = _source_address(towards) if towards else None
    states = psutil.net_if_stats()
    found = []
    for name, addresses in psutil.net_if_addrs().items():
        mac = next((each.address for each in addresses if each.family == psutil.AF_LINK), "")
        wireless = os.path.exists(f"/sys/class/net/{name}/wireless")
        assumed = _ASSUMED_WIRELESS_MBIT_S if wireless else _ASSUMED_MBIT_S
        for each in addresses:
            if each.family != psutil.AF_LINK and name in states and states[name].isup:
                local = name == "lo" or each.address.startswith("fe80")
                rank = (local, each.address != source, each.family != socket.AF_INET)
                speed = float(states[name].speed or assumed)
                found.append((rank, Interface(name, each.address, mac * (not local), speed)))
    if not found:
        return Interface("", "", "", _ASSUMED_MBIT_S)
    return min(found, key=lambda pair: pair[0])[1]


def _source_address(host: str) -> str | None:
    with suppress(OSError, UnicodeError):
        family, kind, _, _, address = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(address)
            return str(probe.getsockname()[0])
    return None


def _run_module(name: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [sys.executable, "-m", name],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_PROBE_TIMEOUT_S,
    )


class SpeedIndex:
    """The best speed ever measured on this CPU, which a busy or throttled hour cannot lower."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, "speed")
        self._model = cpu.model()
        self._may_write = True
        self.best: float | None = None
        try:
            kept: tuple[str, float] = stored.load(self._path, tuple[str, float])
            self.best = kept[1] if kept[0] == self._model else None
        except NewerFormat:
            self._may_write = False
        except (OSError, InvalidInput):
            pass

    def measure(self) -> float:
        speed = float(_run_module("maxrm.monitor_slave.speed").stdout)
        if self.best is None or speed > self.best:
            self.best = speed
            with suppress(OSError):
                if self._may_write:
                    stored.save(self._path, (self._model, speed), sync=False)
        return self.best


class Checkpointing(msgspec.Struct, frozen=True):
    problem: str | None


def probe_checkpointing() -> Checkpointing:
    """Whether a real dump and restore works here."""
    try:
        result = _run_module("maxrm.migrate.probe")
        return msgspec.json.decode(result.stdout, type=Checkpointing)
    except subprocess.TimeoutExpired:
        return Checkpointing("the checkpoint probe hangs")
    except msgspec.DecodeError:
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return Checkpointing(f"the checkpoint probe failed: {last_line}")
