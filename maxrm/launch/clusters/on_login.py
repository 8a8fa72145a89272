"""Runs on a cluster's login node, as the job's user, and answers one line of JSON with another.

This file is sent over each connection, so it uses only the standard library of Python 3.6. Bytes
travel as Latin-1 text. Each attempt has a folder, its record. The session that creates the folder
submits the job, so no attempt is submitted twice.
"""

import base64
import errno
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any

_NOTES = ("answer", "stop", "verdict", "claim", "status")
_COMMAND_S = 240
_FENCE_S = 600  # after this long, a lower epoch means that the pool has started afresh


class Withdrawn(Exception):
    """This connection may no longer act."""


def _raw(text: str) -> bytes:
    return text.encode("latin-1")


def _read(path: str) -> Any:
    try:
        with open(path) as file:
            return json.load(file)
    except FileNotFoundError:
        return None


def _write(path: str, data: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(prefix=".", dir=os.path.dirname(path))
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.rename(draft, path)
    except OSError:
        os.unlink(draft)
        raise


class RecordFolders:
    """The records of one user and pool. Its public methods are the requests."""

    def __init__(self, root: str) -> None:
        self._root = os.path.join(os.path.expanduser("~"), root)

    def check(self, epoch: int) -> None:
        """Raise Withdrawn if the user has taken back access, or a newer master has been here."""
        if not os.path.exists(self._root + "/allowed"):
            raise Withdrawn("withdrawn")
        path = self._root + "/epoch"
        newest = _read(path) or 0
        if 0 < epoch < newest and time.time() - os.stat(path).st_mtime < _FENCE_S:
            raise Withdrawn("deposed")
        if epoch not in (0, newest):
            with suppress(OSError):  # jobs in a full home must still be watched and cancelled
                _write(path, b"%d" % epoch)

    def run(self, words: "list[str]", folder: str = "/") -> "dict[str, Any]":
        with open("/proc/self/environ", "rb") as file:  # as it was before Python added to it
            pairs = [entry.partition(b"=") for entry in file.read().split(b"\0")]
        # A user's own defaults for these commands could hide jobs.
        hidden = (b"SQUEUE_", b"SCANCEL_", b"SSH_")
        variables = {key: value for key, _, value in pairs if key and not key.startswith(hidden)}
        folders = variables.get(b"PATH", b"/usr/bin:/bin").split(b":")
        variables[b"PATH"] = b":".join(f for f in folders if b"/maxrm/slurm-commands" not in f)
        try:
            done = subprocess.run(  # noqa: UP022 - Python 3.6 has no capture_output
                [_raw(word) for word in words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=_raw(folder),
                env=variables,
                timeout=_COMMAND_S,
            )
        except subprocess.TimeoutExpired:
            return {"status": -signal.SIGKILL, "out": "", "err": words[0] + " hangs"}
        except OSError as error:
            return {"status": 127, "out": "", "err": f"cannot run {words[0]}: {error.strerror}"}
        out, err = (output.decode(errors="replace") for output in (done.stdout, done.stderr))
        return {"status": done.returncode, "out": out, "err": err}

    def submit(self, name: str, files: "dict[str, str]", words: "list[str]", folder: str) -> None:
        """Does nothing if the attempt has a record. `words` may hold {record}."""
        record = os.path.join(self._root, name)
        draft = tempfile.mkdtemp(prefix=".", dir=self._root)
        try:
            for file, text in files.items():
                _write(os.path.join(draft, file), _raw(text))
            os.rename(draft, record)
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
            if os.path.isdir(record):
                return
            raise
        if os.path.isdir(_raw(folder)):
            place = os.fsencode(record).decode("latin-1")
            filled = [word.replace("{record}", place) for word in words]
            self.note(name, "answer", self.run(filled, folder))
        else:
            self.note(name, "answer", {"status": 1, "out": "", "err": "", "no_folder": folder})

    def note(self, name: str, what: str, value: Any) -> None:
        _write(os.path.join(self._root, name, what), json.dumps(value).encode())

    def forget(self, name: str) -> None:
        """Delete a record. It is renamed first, so that nobody sees half of one."""
        hidden = os.path.join(self._root, "." + name)
        with suppress(FileNotFoundError):
            os.rename(os.path.join(self._root, name), hidden)
        shutil.rmtree(hidden, ignore_errors=True)

    def poll(self, commands: "dict[str, list[str]]") -> "dict[str, Any]":
        """Return the records, and the output of each site's listing command.

        Only the submit answers from before the listing are returned. So a job that has an answer
        and is not listed has ended.
        """
        answered = {name: record.get("answer") for name, record in self._records().items()}
        nothing = {"status": 0, "out": "", "err": ""}
        listings = {at: self.run(words) if answered else nothing for at, words in commands.items()}
        records = self._records()
        for name, record in records.items():
            record["answer"] = answered.get(name)
        return {"records": records, "listings": listings}

    def read(self, path: str, offset: int, size: int) -> "dict[str, Any]":
        descriptor = os.open(_raw(path), os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            found = os.fstat(descriptor)
            if not stat.S_ISREG(found.st_mode):
                raise OSError(errno.EINVAL, "Not a regular file")
            size = min(size, found.st_size - offset)
            data = os.pread(descriptor, size, offset) if size > 0 else b""
            return {"data": base64.b64encode(data).decode(), "size": found.st_size}
        finally:
            os.close(descriptor)

    def _records(self) -> "dict[str, dict[str, Any]]":
        records = {}
        for name in os.listdir(self._root):
            folder = os.path.join(self._root, name)
            if name[0].isdigit():
                with suppress(FileNotFoundError):
                    present = os.listdir(folder)  # which also makes NFS look again
                    record = {n: _read(os.path.join(folder, n)) for n in _NOTES if n in present}
                    record["age_s"] = time.time() - os.stat(folder + "/batch").st_mtime
                    records[name] = record
        return records


def serve(root: str) -> None:
    signal.signal(signal.SIGHUP, lambda *_: None)  # a submission under way must be noted
    records = RecordFolders(root)
    for line in sys.stdin.buffer:
        epoch, request, arguments = json.loads(line.decode())
        try:
            records.check(epoch)
            reply = {"result": getattr(records, request)(*arguments)}
        except Withdrawn as error:
            reply = {"ended": str(error)}
        except OSError as error:
            reply = {"error": error.strerror or str(error), "errno": error.errno or 0}
        print("\nmaxrm-reply", json.dumps(reply), flush=True)
