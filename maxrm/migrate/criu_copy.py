"""Copies one host's CRIU to another of its architecture, with no root.

A copy holds every library that CRIU loads, and the dynamic loader too. So it runs on any
distribution, whatever libraries that has.
"""

import os
import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from maxrm.migrate import criu
from maxrm.model.errors import Refused
from maxrm.wire.stored import write_atomically

_LAUNCHER = b"""#!/bin/sh
exec "${0%/*}/loader" --library-path "${0%/*}" "${0%/*}/program" "$@"
"""


def pack() -> dict[str, bytes]:
    """The files of a copy of the CRIU that this host uses, by name."""
    program = criu.find()
    if program is None:
        raise Refused(criu.NOT_INSTALLED)
    if Path(program).read_bytes() == _LAUNCHER:
        return {path.name: path.read_bytes() for path in Path(program).parent.iterdir()}
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    loaders = re.findall(r"(?m)^\s*(/\S+)(?: => \S+)? \(0x", listing)
    if not loaders:
        raise Refused(f"{program} cannot be copied, since ldd does not list its libraries")
    paths = dict(re.findall(r"(?m)^\s*([^/\s]+) => (/.*) \(0x", listing))
    paths |= {"loader": loaders[0], "program": program}
    return {name: Path(path).read_bytes() for name, path in paths.items()} | {"criu": _LAUNCHER}


def unpack(files: dict[str, bytes]) -> str:
    """Put a copy into this account's home, where all may read it. Returns its folder."""
    folder = os.path.expanduser(f"~/{criu.COPY_FOLDER}")
    os.umask(0o022)
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".criu-", dir=os.path.dirname(folder)) as work:
        draft = Path(work, "new")
        draft.mkdir()
        for name, data in files.items():
            write_atomically(draft / name, data)
            (draft / name).chmod(0o755)
        with suppress(FileNotFoundError):
            os.rename(folder, f"{work}/old")
        os.rename(draft, folder)
    return folder
