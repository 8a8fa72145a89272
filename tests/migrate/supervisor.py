"""A bare supervisor for the tests: `python supervisor.py FOLDER`, driven by lines of JSON.

The job's output is copied to FOLDER/log, and images are kept in FOLDER/images.
"""

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import termios
from contextlib import suppress

from maxrm.migrate import processes
from maxrm.migrate.dump import dump
from maxrm.migrate.errors import CheckpointError
from maxrm.migrate.namespaces import fork_init
from maxrm.migrate.restore import restore
from maxrm.migrate.store import ImageStore
from maxrm.migrate.wiring import Wiring


class Supervisor:
    def __init__(self, folder):
        self.store = ImageStore(f"{folder}/images")
        self.log = os.open(f"{folder}/log", os.O_WRONLY | os.O_CREAT)
        self.output = None
        self.tmpdir = os.environ.get("TMPDIR")

    def wire(self, terminal):
        if terminal:
            self.output, end = os.openpty()
            self.input, ends = self.output, (end, end, end)
        else:
            (stdin, self.input), (self.output, stdout) = os.pipe(), os.pipe()
            ends = (stdin, stdout, stdout)
        os.set_blocking(self.output, False)
        self.wiring = Wiring(ends, [self.log])
        return ends

    def pump(self):
        with suppress(OSError):
            while data := os.read(self.output, 65536):
                os.write(self.log, data)

    def start(self, command, terminal):
        stdin, stdout, stderr = self.wire(terminal)
        self.job = subprocess.Popen(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if terminal else None,
        )
        self.pid = self.job.pid

    def dump(self, image, cap_mib):
        processes.stop_for_dump()
        self.pump()
        return dump(
            self.pid,
            self.wiring,
            self.store,
            image,
            "7",
            cap_mib=cap_mib,
            notes=b"hi",
            tmpdir=self.tmpdir,
        )

    def restore(self, image, terminal):
        self.wire(terminal)
        self.pid, notes = restore(self.store, image, self.wiring, self.tmpdir)
        return notes.decode()

    def states(self):
        return [process.state for process in processes.living()]

    def thaw(self):
        for process in reversed(processes.living()):
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGCONT)

    def signal(self, *numbers):
        for number in numbers:
            os.kill(self.pid, number)

    def stop(self):
        processes.stop_all()

    def type(self, text):
        os.write(self.input, text.encode())

    def wait(self):
        while not (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            select.select([self.output], [], [], 0.01)
            self.pump()
        self.pump()
        return os.waitstatus_to_exitcode(ended[1])

    def serve(self):
        while True:
            if 0 not in select.select([0, self.output or 0], [], [])[0]:
                self.pump()
            elif line := sys.stdin.readline():
                name, *arguments = json.loads(line)
                try:
                    answer = {"result": getattr(self, name)(*arguments)}
                except CheckpointError as error:
                    log = getattr(error.__cause__, "log", "")
                    answer = {"error": str(error), "log": log}
                print(json.dumps(answer), flush=True)
            else:
                return


if __name__ == "__main__":
    if fork_init():
        os.wait()
    else:
        Supervisor(sys.argv[1]).serve()
