"""Where a runner keeps things, inside its user's state folder for the pool."""

import os

from maxrm.wire.folders import tmpdir_of


class Layout:
    def __init__(self, state: str) -> None:
        self.state = state
        self.users_folder = os.path.dirname(state)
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
        self.hooks = f"{self.root}/hooks"
        self.ssh_config = f"{self.root}/ssh"
        # Other hosts need this after a power cut here, so it is in the home, which they share.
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
        """The path is the same for every attempt, since a restored shell reopens its script."""
        return f"{self.scripts}/{job}"

    def tmpdir(self, job: str) -> str:
        """A job's TMPDIR. That of a movable job travels in its images."""
        return f"{self.state}/{tmpdir_of(job)}"

    def workspace(self, job: str) -> str:
        """The folder for the files that a restore adds. Its path is the same on every host."""
        return f"{self.root}/restored/{job}"

    def supervisor_socket(self, supervisor: int) -> str:
        return f"{self.supervisors}/{supervisor:x}"

    def access_socket(self, supervisor: int) -> str:
        """Where a supervisor takes the channels of `exec`, `forward` and `signal`."""
        return f"{self.supervisor_socket(supervisor)}.access"
