"""Keeps a pool's restricted lines in this account's authorized_keys."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from maxrm.model.errors import InvalidInput, Refused
from maxrm.wire.stored import write_atomically

NAME = "~/.ssh/authorized_keys"

_MODULES = {"jobs": "maxrm.runner", "services": "maxrm.pool.agent"}
_PUBLIC_KEY = re.compile(r"ssh-ed25519 [A-Za-z0-9+/=]+")


def forced_line(
    key: str,
    purpose: Literal["jobs", "services"],
    pythons: Sequence[str],
    pool_id: str,
    root: str | None,
) -> str:
    """A line with which `key` can run one maxrm module, and nothing else.

    Hosts that share a home read the same line, so it tries each Python that the pool uses.
    """
    words = ["-P", "-m", _MODULES[purpose], pool_id, *([root] if root else [])]
    if len(pythons) == 1:
        command = shlex.join([pythons[0], *words])
    else:
        script = (
            f'for p in {shlex.join(pythons)}; do "$p" -P -c "import maxrm" 2>/dev/null && '
            f'exec "$p" {shlex.join(words)}; done; echo maxrm is not installed >&2; exit 127'
        )
        command = shlex.join(["/bin/sh", "-c", script])
    sound = _PUBLIC_KEY.fullmatch(key) and pool_id.isalnum()
    if not sound or not command.isprintable() or "\\" in command:
        raise InvalidInput(f"the pool's key or paths cannot be written to {NAME}: {command!r}")
    quoted = command.replace('"', '\\"')
    return f'restrict,command="exec {quoted}" {key} maxrm-{pool_id}-{purpose}'


def jump_line(key: str, pool_id: str, targets: Sequence[str]) -> str:
    """A line with which `key` can only pass through to `targets`, each a HOST:PORT."""
    # sshd takes 4,096 of these, but reads a line of limited length in older releases.
    few = targets if len(targets) <= 100 else sorted({f"*:{t.rpartition(':')[2]}" for t in targets})
    permits = "".join(f',permitopen="{target}"' for target in few)
    return (
        f'restrict,port-forwarding{permits},permitlisten="localhost:1",command="false" '
        f"{key} maxrm-{pool_id}-jump"
    )


def set_lines(pool_id: str, lines: Sequence[str]) -> bool:
    """Replace the pool's lines, keep every other byte, and return whether anything changed."""
    path = os.path.realpath(os.path.expanduser(NAME))
    marks = tuple(f" maxrm-{pool_id}-{purpose}".encode() for purpose in _MODULES)
    wanted = [os.fsencode(line) + b"\n" for line in lines]
    try:
        present: list[bytes] = []
        with suppress(FileNotFoundError, *(() if lines else (OSError,))), open(path, "rb") as file:
            present = file.readlines()
        if [line for line in present if line.rstrip().endswith(marks)] == wanted:
            return False
        others = b"".join(line for line in present if not line.rstrip().endswith(marks))
        if others and wanted and not others.endswith(b"\n"):
            others += b"\n"
        if others or wanted:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            write_atomically(path, others + b"".join(wanted))
        else:
            with suppress(FileNotFoundError):
                os.unlink(path)
    except OSError as error:
        raise Refused(f"cannot change {path}: {error.strerror}; make it writable") from None
    return True
