"""Copies the caller's own maxrm to a host that lacks it, into the account's home."""

import os
import platform
import re
import shlex
import sys
import tarfile
import threading
from importlib import metadata

import maxrm
from maxrm.model.errors import Refused
from maxrm.pool.ssh import remote
from maxrm.pool.ssh.routes import SshRoutes

_DESCRIBE = (
    "import platform, sys; print('maxrm-python', sys.executable, '%d.%d' % sys.version_info[:2], "
    "platform.system(), platform.machine(), platform.libc_ver()[1] or '0', sep='|')"
)
_COMMAND = '#!/bin/sh\nexec "$(dirname "$(readlink -f "$0")")/python" -P -m maxrm "$@"\n'


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _requirements(name: str) -> list[str]:
    return [line for line in metadata.requires(name) or () if not re.search(r"\bextra\b", line)]


def _libraries() -> list[metadata.Distribution]:
    """All that maxrm needs, directly or not, as installed here."""
    found: dict[str, metadata.Distribution] = {}
    wanted = _requirements("maxrm")
    while wanted:
        name = re.split(r"[^\w.-]", wanted.pop())[0].lower()
        if name not in found:
            try:
                found[name] = metadata.distribution(name)
            except metadata.PackageNotFoundError:
                continue  # it is for another platform
            wanted += _requirements(name)
    return list(found.values())


class Installer:
    """A host with the caller's kind of Python gets the libraries too, and so needs no network."""

    def __init__(self, routes: SshRoutes) -> None:
        self._routes = routes
        self._packing = threading.Lock()

    def install(self, host: str) -> str:
        """Returns the folder that was added."""
        python, alike = self._python_of(host)
        fetch = '"$n/bin/python" -m pip install -q -r "$site/maxrm-requirements.txt" && '
        script = (
            f'umask 022; d={remote.INSTALL_FOLDER}; n="$d.$(uname -n).$$"; '
            f'{python} -m venv {"--without-pip " * alike}"$n" && '
            'site=$(echo "$n"/lib/python3*/site-packages) && tar -xf - -C "$site" && '
            f'{"" if alike else fetch}"$n/bin/python" -P -c "import maxrm.pool.agent" && '
            f'printf %s {shlex.quote(_COMMAND)} >"$n/bin/maxrm" && chmod 755 "$n/bin/maxrm" && '
            '{ mv "$d" "$n.old" 2>/dev/null; mv "$n" "$d"; } && echo "maxrm-installed|$d"; '
            's=$?; rm -rf "$n" "$n.old"; exit $s'
        )
        with open(self._bundle(alike), "rb") as bundle:
            done = remote.run_script(self._routes.ssh(host), script, bundle, timeout_s=1800)
        if done.returncode:
            raise Refused(f"maxrm could not be installed: {remote.last_line(done)}")
        return os.fsdecode(done.stdout).partition("maxrm-installed|")[2].split("\n")[0]

    def _python_of(self, host: str) -> tuple[str, bool]:
        own = "{}.{}".format(*sys.version_info)
        names = f"python{own} python3 python3.14 python3.13 python3.12 python3.11"
        script = f"for p in {names}; do $p -c {shlex.quote(_DESCRIBE)} 2>/dev/null; done; true"
        output = os.fsdecode(remote.run_script(self._routes.ssh(host), script).stdout)
        for path, version, *system, libc in re.findall(
            r"maxrm-python\|(.*)\|(.*)\|(.*)\|(.*)\|(.*)", output
        ):
            if _numbers(version) >= (3, 11):
                same = version == own and system == [platform.system(), platform.machine()]
                return shlex.quote(path), same and _numbers(libc) >= _numbers(
                    platform.libc_ver()[1]
                )
        raise Refused("it has no Python 3.11 or later; have one installed there")

    def _bundle(self, with_libraries: bool) -> str:
        path = os.path.join(self._routes.scratch, f"bundle-{with_libraries}.tar")
        with self._packing:
            if not os.path.exists(path):
                _pack(path, with_libraries)
        return path


def _pack(path: str, with_libraries: bool) -> None:
    def readable(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        return None if "__pycache__" in entry.name else entry

    with open(f"{path}.txt", "w") as requirements:
        requirements.write("\n".join(_requirements("maxrm")) + "\n")
    with tarfile.open(path, "w", dereference=True) as bundle:
        bundle.add(os.path.dirname(maxrm.__file__), "maxrm", filter=readable)
        bundle.add(f"{path}.txt", "maxrm-requirements.txt", filter=readable)
        own = metadata.distribution("maxrm")
        for file in own.files or ():
            if file.name in ("METADATA", "entry_points.txt"):
                bundle.add(str(own.locate_file(file)), str(file), filter=readable)
        for library in _libraries() if with_libraries else ():
            for file in library.files or ():
                source = str(library.locate_file(file))
                if not {"..", "tests"} & set(file.parts) and os.path.isfile(source):
                    bundle.add(source, str(file), filter=readable)
