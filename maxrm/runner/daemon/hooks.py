"""Runs a job's --on-end line and sends its mail, at most once however often that is ordered.

Each hook has a file, which is made durable before the hook begins. Its process holds a lock on the
file, and writes the result there as it ends.
"""

import fcntl
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

from maxrm.model.programs import SENDMAIL
from maxrm.runner.job_setup import priority
from maxrm.runner.job_setup.program import parse_environment
from maxrm.runner.streams.helpers import in_background
from maxrm.system.linux.files import sync_path
from maxrm.system.linux.process_control import send_signal
from maxrm.wire.messages.orders import HookEnded, RunHook

_TIME_LIMIT_S = 600
_REMEMBERED_S = 30 * 86_400
_DONE = b"\0"  # ends the result


def advance(order: RunHook, folder: str) -> HookEnded | None:
    """Begin the hook, or find out how it is doing. Returns None until it has ended."""
    path = os.path.join(folder, os.path.basename(order.key))
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        is_new = not os.path.exists(path)
        with open(path, "a+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if is_new:
                in_background(lambda: _run(order, file.fileno(), folder), keep=file.fileno())
                return None
            file.seek(0)
            problem, done, _ = file.read().partition(_DONE)
    except BlockingIOError:
        return None
    except OSError as error:
        return HookEnded(order.job, f"it did not run: {folder}: {error.strerror}")
    return HookEnded(order.job, problem.decode() if done else "it was interrupted")


def _run(order: RunHook, record: int, folder: str) -> None:
    sync_path(folder)
    priority.make_idle()
    os.umask(order.umask)
    problem = "; ".join(filter(None, _problems(order)))
    os.write(record, problem.replace("\0", "").encode(errors="replace") + _DONE)
    for entry in os.scandir(folder):
        with suppress(OSError):
            if entry.stat().st_mtime < time.time() - _REMEMBERED_S:
                os.unlink(entry)


def _problems(order: RunHook) -> Iterator[str]:
    environment = parse_environment(order.environment) | {
        b"MAXRM_JOB_ID": order.job.encode(),
        b"MAXRM_STATE": order.state.encode(),
    }
    if order.mail:
        if sendmail := SENDMAIL.find(os.fsdecode(environment.get(b"PATH", b""))):
            command = [sendmail, "-i", *order.mail]
            yield _call("sendmail", command, environment, "/", _message(order))
        else:
            yield f"no mail was sent: this host {SENDMAIL.absence}"
    if order.line:
        folder = order.folder if os.path.isdir(order.folder) else os.path.expanduser("~")
        environment[b"PWD"] = os.fsencode(folder)
        yield _call("--on-end", ["/bin/sh", "-c", order.line], environment, folder)


def _message(order: RunHook) -> bytes:
    from email.message import EmailMessage

    message = EmailMessage()
    message["To"] = ", ".join(order.mail)
    message["Subject"] = "".join(c if c.isprintable() else " " for c in order.subject)
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(order.text.encode(errors="replace").decode())
    return bytes(message)


def _call(
    name: str, command: list[str], environment: dict[bytes, bytes], folder: str, given: bytes = b""
) -> str:
    """Run a program, and return its problem with the last line of its errors, if it had one."""
    try:
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                cwd=folder,
                env=environment,
                start_new_session=True,
            ) as process,
        ):
            try:
                process.communicate(given, _TIME_LIMIT_S)
            except subprocess.TimeoutExpired:
                send_signal(-process.pid, signal.SIGKILL)
                return f"{name} was killed after {_TIME_LIMIT_S // 60} minutes"
            errors.seek(max(errors.tell() - 500, 0))
            last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    except OSError as error:
        return f"{name} could not start: {error.strerror}"
    code = process.returncode
    how = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
    return f"{name} {how}: {last_line}".removesuffix(": ") if code else ""
