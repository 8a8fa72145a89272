"""Runs commands and the agent on other hosts, through the OpenSSH client."""

import re
import shlex
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, TypeVar

from maxrm import __version__
from maxrm.model.errors import MaxrmError, Refused, Unavailable
from maxrm.pool import agent_protocol

T = TypeVar("T")

INSTALL_FOLDER = '"$HOME/.local/share/maxrm/$(uname -s)-$(uname -m)"'  # sh expands it

_MISSING = "maxrm is not installed"
_BUSY = re.compile(r"kex_exchange_identification|Connection (closed|reset) by")


class Unreachable(Unavailable):
    """A host does not answer. It may do so later, with no action from anyone."""


class KeyChanged(Refused):
    """A host showed another key than the known one."""


class LoginRefused(Refused):
    """A host accepted none of the keys that were offered."""


class NotInstalled(Refused):
    """No Python on a host has maxrm."""


def in_parallel(
    work: Callable[[str], T], hosts: Iterable[str], max_threads: int = 32
) -> tuple[dict[str, T], dict[str, MaxrmError]]:
    """The result for each host that has one, and the error for each of the rest."""
    results, problems = {}, {}
    threads = ThreadPoolExecutor(max_threads)
    try:
        for host, future in {host: threads.submit(work, host) for host in hosts}.items():
            try:
                results[host] = future.result()
            except MaxrmError as error:
                problems[host] = error
    finally:
        threads.shutdown(cancel_futures=True)
    return results, problems


def run(
    command: Sequence[str], given: bytes | IO[bytes] = b"", timeout_s: float = 120.0
) -> subprocess.CompletedProcess[bytes]:
    """Run a program without a terminal, so that ssh cannot ask questions."""
    feed: dict[str, Any] = {"input": given} if isinstance(given, bytes) else {"stdin": given}
    try:
        return subprocess.run(
            command, capture_output=True, timeout=timeout_s, start_new_session=True, **feed
        )
    except FileNotFoundError:
        raise Refused(f"{command[0]} is not installed; install the OpenSSH client") from None
    except subprocess.TimeoutExpired:
        raise Unreachable(f"no answer within {timeout_s:g} s") from None


def run_script(
    ssh: Sequence[str], script: str, given: bytes | IO[bytes] = b"", timeout_s: float = 120.0
) -> subprocess.CompletedProcess[bytes]:
    """Run a script of sh on the host that `ssh` logs in to, or here if `ssh` is empty."""
    if not ssh:
        return run(["/bin/sh", "-c", script], given, timeout_s)
    for pause_s in (0.3, 1.5, None):
        done = run([*ssh, login_shell_command(script)], given, timeout_s)
        if done.returncode != 255:
            return done
        text = done.stderr.decode(errors="replace")
        # A busy sshd drops logins at random. A jump host that has no route says "open failed".
        dropped = _BUSY.search(text) and not re.search("failed|denied|connect to host", text)
        if pause_s is None or not dropped or not isinstance(given, bytes):
            break
        time.sleep(pause_s)
    raise ssh_failure(done.stderr)


def login_shell_command(script: str) -> str:
    """A command that has sh run the script, whether the login shell is sh, csh or fish.

    Even within single quotes, csh reads `!` and line ends, and fish reads backslashes. Such
    characters therefore travel as escapes of printf.
    """
    escaped = re.sub(r"[!\n\\'%]", lambda found: f"\\{ord(found[0]):03o}", script)
    return f"""exec /bin/sh -c 'eval "$(printf -- "$1")"' sh '{escaped}'"""


def ssh_failure(stderr: bytes) -> MaxrmError:
    text = stderr.decode(errors="replace")
    if "HOST IDENTIFICATION HAS CHANGED" in text or "REVOKED HOST KEY" in text:
        return KeyChanged("its SSH host key has changed")
    if "Host key verification failed" in text:
        return Refused("its SSH host key is not known; run 'maxrm up' to confirm it")
    if re.search(r"Permission denied \(|Too many authentication failures", text):
        return LoginRefused(
            "it refused your SSH key, and maxrm cannot ask for passwords; load your key with "
            "ssh-add, or send it there with ssh-copy-id (a home that is Kerberised, encrypted or "
            "writable by others also hides its authorized_keys)"
        )
    lines = [line for line in text.splitlines() if line.strip() and "UNKNOWN port" not in line]
    relevant = [line for line in lines if "open failed" in line] or lines or ["ssh failed"]
    return Unreachable(f"unreachable ({relevant[-1].strip().removeprefix('ssh: ')})")


def last_line(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = (done.stderr.strip() or done.stdout.strip()).decode(errors="replace").splitlines()
    return lines[-1][:300] if lines else f"exit status {done.returncode}"


def agent_script(pythons: Sequence[str], *, search: bool) -> str:
    """A script that runs the agent in the first Python, or with `search` in the best with maxrm."""
    start = "-P -m maxrm.pool.agent"
    if not search:
        return f"exec {shlex.quote(pythons[0])} {start}"
    # A login that is not interactive often lacks the user's PATH.
    scripts = '"$(command -v maxrm)" "$HOME/.local/bin/maxrm"'
    shebangs = f'$(for f in {scripts}; do sed -n "1s/^#.//p" "$f" 2>/dev/null; done)'
    candidates = f"{INSTALL_FOLDER}/bin/python {shlex.join(pythons)} {shebangs} python3"
    check = (
        '"$p" -P -c "import maxrm, sys; sys.exit(sys.argv[1] not in (maxrm.__version__, \'any\'))"'
    )
    return (
        f"for v in {__version__} any; do for p in {candidates}; do "
        f'{check} $v </dev/null >/dev/null 2>&1 && exec "$p" {start}; done; done; '
        f"echo {_MISSING} >&2; exit 127"
    )


def call_agent(
    ssh: Sequence[str], script: str, request: agent_protocol.AgentRequest, kind: type[T] | Any
) -> T:
    done = run_script(ssh, script, agent_protocol.encode_request(request))
    result: T | None = agent_protocol.decode_reply(done.stdout, kind)
    if result is not None:
        return result
    if _MISSING.encode() in done.stderr:
        raise NotInstalled(_MISSING)
    raise Refused(f"maxrm does not run there: {last_line(done)}")
