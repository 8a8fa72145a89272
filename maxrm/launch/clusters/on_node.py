"""Runs one attempt on a cluster's node, and writes into its record how it ended.

The batch system soon forgets an ended job, but the record stays. This file is copied into the
record, so it uses only the standard library of Python 3.6. Bytes are kept as Latin-1 text.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

_PASSED_ON = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "URG", "XCPU")


def _raw(text: str) -> bytes:
    return text.encode("latin-1")


def _note(record: str, what: str, value: Any, *, first: bool = False) -> None:
    draft = f"{record}/.{what}-{os.uname().nodename}-{os.getpid()}"
    with open(draft, "w") as file:
        json.dump(value, file)
    if first:
        with suppress(FileExistsError):
            os.link(draft, f"{record}/{what}")
        os.unlink(draft)
    else:
        os.rename(draft, f"{record}/{what}")


def _environment(job: "dict[str, Any]") -> "dict[bytes, bytes]":
    """The cluster's variables win over the submitter's, and those given for the job over both."""
    with open("/proc/self/environ", "rb") as file:  # as it was before Python added to it
        pairs = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    here = {key: value for key, _, value in pairs if key}
    inherited, given = (
        {_raw(key): _raw(value) for key, value in job[part].items()}
        for part in ("inherited", "given")
    )
    usual = here.get(b"PATH", b"/usr/bin:/bin").split(b":")
    own = [each for each in inherited.get(b"PATH", b"").split(b":") if each and each not in usual]
    path = b":".join(each for each in own + usual if b"/maxrm/slurm-commands" not in each)
    return {**inherited, **here, b"PATH": path, **given}


def _output(path: "str | None", append: bool) -> int:
    if path is None:
        return subprocess.DEVNULL
    os.makedirs(os.path.dirname(_raw(path)), exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if append else os.O_TRUNC)
    return os.open(_raw(path), flags, 0o666)


def _start(job: "dict[str, Any]", record: str, again: bool) -> "subprocess.Popen[bytes]":
    os.umask(job["umask"])
    os.chdir(_raw(job["folder"]))
    source = os.open(_raw(job["input"] or os.devnull), os.O_RDONLY)
    out = _output(job["output"], job["append"] or again)
    err = out if job["error"] == job["output"] else _output(job["error"], job["append"] or again)
    words, variables = [_raw(word) for word in job["command"]], _environment(job)
    if job["interpreter"]:
        os.chmod(record + "/script", 0o700)
        words[:1] = [*map(_raw, job["interpreter"]), os.fsencode(record + "/script")]
    if job["node_file"]:
        with open(record + "/nodes", "w") as nodes:
            nodes.write(f"{os.uname().nodename}\n" * job["cpus"])
        variables[_raw(job["node_file"])] = os.fsencode(record + "/nodes")
    return subprocess.Popen(words, stdin=source, stdout=out, stderr=err, env=variables)


def _run(job: "dict[str, Any]", record: str, again: bool) -> "dict[str, Any]":
    began = time.monotonic()
    try:
        child = _start(job, record, again)
    except OSError as error:
        name = os.fsencode(error.filename or "").decode(errors="replace")
        code = 127 if isinstance(error, FileNotFoundError) else 126
        return {"code": code, "problem": f"{name}: {error.strerror}".lstrip(": ")}

    def pass_on(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child.pid, number)

    signal.signal(signal.SIGTERM, lambda *_: None)  # a cancel sends it to the child as well
    for name in (*_PASSED_ON, *(["TERM"] if job["passes_term"] else [])):
        signal.signal(getattr(signal, "SIG" + name), pass_on)
    _, status, usage = os.wait4(child.pid, 0)
    killed = os.WIFSIGNALED(status)
    return {
        "code": None if killed else os.WEXITSTATUS(status),
        "signal": os.WTERMSIG(status) if killed else None,
        "ran_s": time.monotonic() - began,
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "memory_mib": usage.ru_maxrss // 1024,
        "ended_at": time.time(),
    }


def main(record: str, id: str, unseen_cpus: int) -> int:
    """Run the attempt, unless another of the cluster's jobs has claimed its record.

    The job that holds the claim runs again if the cluster requeues it. `unseen_cpus` count as busy
    throughout; they are for a job whose processes are not all children of this one.
    """
    again = os.path.exists(record + "/claim")
    _note(record, "claim", id, first=True)
    with open(record + "/claim") as file:
        if json.load(file) != id:
            return 1
    with suppress(FileNotFoundError):
        os.unlink(record + "/status")
    with open(record + "/job") as file:
        status = _run(json.load(file), record, again)
    status["cpu_s"] = max(status.get("cpu_s", 0), unseen_cpus * status.get("ran_s", 0))
    with suppress(OSError):  # the batch system still learns the exit status
        _note(record, "status", status)
    return int(128 + status["signal"] if status.get("signal") else status["code"])


if __name__ == "__main__":
    sys.exit(main(os.path.dirname(os.path.abspath(__file__)), sys.argv[1], int(sys.argv[2])))
