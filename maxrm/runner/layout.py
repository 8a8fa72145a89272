"""Where a runner keeps things, inside its user's state folder for the pool."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Layout:
    def __init__(self, state: str) -> None:
        self.state = state
        self.images = f"{state}/images"
        self.staging = f"{state}/staging"
        self.root = f"{state}/runner"
        self.lock = f"{self.root}/lock"
        self.log = f"{self.root}/runner.log"
        self.epoch = f"{self.root}/epoch"
        self.socket = f"{self.root}/socket"
        self.records = f"{self.root}/records"
        self.supervisors = f"{self.root}/supervisors"
        self.scripts = f"{self.root}/scripts"
        self.attempts = f"{self.root}/attempts"
        self.ssh_config = f"{self.root}/ssh"
        # This one must outlive the host, so it is in the home, which other hosts usually share.
        pool_id = os.path.basename(state)
        self.append_evidence = os.path.expanduser(f"~/.local/state/maxrm/appends/{pool_id}")

    def make(self) -> None:
        for folder in (self.root, self.records, self.supervisors, self.scripts, self.attempts):
            os.makedirs(folder, 0o700, exist_ok=True)

    def record(self, job: str, attempt: int) -> str:
        return f"{self.records}/{job}@{attempt}"

    def attempt_folder(self, job: str, attempt: int) -> str:
        return f"{self.attempts}/{job}@{attempt}"

    def script_folder(self, job: str) -> str:
        """The same for every attempt, since a restored shell reopens its script by name."""
        return f"{self.scripts}/{job}"

    def tmpdir(self, job: str) -> str:
        """A job's TMPDIR. That of a movable job travels in its images."""
        return f"{self.root}/tmp/{job}"

    def workspace(self, job: str) -> str:
        """What a restore puts beside a job, at the same path on every host."""
        return f"{self.root}/restored/{job}"

    def supervisor_socket(self, supervisor: int) -> str:
        return f"{self.supervisors}/{supervisor:x}"


def remove_folder(folder: str) -> None:
    """With all in it, even folders that a job made read-only. Quick if it is absent or empty."""
    try:
        os.rmdir(folder)
    except FileNotFoundError:
        return
    except OSError:
        import shutil

        for parent, names, _ in os.walk(folder):
            for path in (f"{parent}/{name}" for name in names):
                with suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def listen(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        with _short(path) as address:
            listener.bind(address)
        listener.listen(128)
    except OSError:
        listener.close()
        raise
    return listener


def dial(path: str) -> socket.socket | None:
    """A link to whoever listens at the path, or None if nobody does."""
    link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        with _short(path) as address:
            link.connect(address)
    except (ConnectionError, FileNotFoundError):
        link.close()
        return None
    return link


@contextmanager
def _short(path: str) -> Iterator[str]:
    """A socket's address holds 107 bytes, and a state folder's name may be longer."""
    folder = os.open(os.path.dirname(path), os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)
