"""Background processes whose parent has exited.

They become children of the supervisor, and CRIU saves only one process with its descendants. So
for the length of a dump, /proc shows all the supervisor's children as those of a stand-in. The
stand-in is restored with them and then killed, which hands them to the new supervisor.
"""

import os
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from maxrm.sandbox import namespaces
from maxrm.system.linux import libc, proc

# Linux never gives out an id below 300 again, and a restore uses only the first few.
STAND_IN_PID = 200


@contextmanager
def stand_in(leader: int) -> Iterator[None]:
    """Run a small, stopped process with the id STAND_IN_PID and the job's clocks."""
    last_pid = namespaces.last_pid()
    namespaces.set_last_pid(STAND_IN_PID - 1)
    try:
        process = subprocess.Popen(
            ["/bin/sh", "-c", "kill -STOP $$"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
            preexec_fn=partial(namespaces.share_clocks_with, leader),
        )
    finally:
        namespaces.set_last_pid(last_pid)
    try:
        os.waitpid(process.pid, os.WUNTRACED)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def shown_as_its_children(pids: list[int], workspace: str) -> Iterator[None]:
    """Cover the files of /proc from which CRIU learns the family with edited copies."""
    copies = {f"/proc/{STAND_IN_PID}/task/{STAND_IN_PID}/children": b"%d " * len(pids) % (*pids,)}
    for tid in (tid for pid in pids for tid in proc.threads(pid)):
        with open(path := f"/proc/{tid}/status", "rb") as file:
            copies[path] = re.sub(rb"(?m)^PPid:.*", b"PPid:\t%d" % STAND_IN_PID, file.read())
    with ExitStack() as undo:
        for number, (path, content) in enumerate(copies.items()):
            with open(copy := os.path.join(workspace, f".proc-{number}"), "wb") as file:
                undo.callback(os.unlink, copy)
                file.write(content)
            libc.bind_mount(copy, path)
            undo.callback(libc.unmount, path)
        yield


def dismiss_stand_in() -> None:
    os.kill(STAND_IN_PID, signal.SIGKILL)
    os.waitpid(STAND_IN_PID, 0)
