"""A bare supervisor for the tests: `python supervisor.py FOLDER ATTEMPT`, driven by lines of JSON.

The job's output is copied to FOLDER/log, and images are kept in FOLDER/images.
"""

import fcntl
import json
import os
import select
import subprocess
import sys
import termios
from contextlib import suppress

from maxrm.migrate.dump import dump
from maxrm.migrate.errors import CheckpointError
from maxrm.migrate.images.store import ImageStore
from maxrm.migrate.job import Folders, MovableJob
from maxrm.migrate.mobility_check import MobilityCheck
from maxrm.migrate.restore import restore
from maxrm.migrate.stdio import JobStdio
from maxrm.sandbox.freezer import Freezer
from maxrm.sandbox.namespaces import fork_init, spread_pids
from maxrm.system.linux.proc import Descendants


class Supervisor:
    def __init__(self, folder, attempt):
        self.store = ImageStore(f"{folder}/images")
        self.log = os.open(f"{folder}/log", os.O_WRONLY | os.O_CREAT)
        self.output = None
        self.attempt = attempt
        self.freezer = Freezer(Descendants())
        state = f"{folder}/state"
        os.makedirs(state, exist_ok=True)
        self.folders = Folders(state, f"{folder}/tmp", f"{state}/restored", f"{folder}/evidence")

    def wire(self, terminal):
        if terminal:
            self.output, end = os.openpty()
            self.input, ends = self.output, (end, end, end)
        else:
            (stdin, self.input), (self.output, stdout) = os.pipe(), os.pipe()
            ends = (stdin, stdout, stdout)
        os.set_blocking(self.output, False)
        self.job = MovableJob(
            "7", self.attempt, self.folders, JobStdio(ends, [self.log]), self.freezer
        )
        return ends

    def pump(self):
        with suppress(OSError):
            while data := os.read(self.output, 65536):
                os.write(self.log, data)

    def start(self, command, terminal):
        stdin, stdout, stderr = self.wire(terminal)
        spread_pids(0)
        self.process = subprocess.Popen(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if terminal else None,
        )
        self.job.leader = self.process.pid

    def dump(self, image, cap_mib):
        def when_stopped():
            self.pump()
            return b"hi"

        return dump(
            self.job, self.store, image, when_stopped=when_stopped, cap_mib=cap_mib
        ).size_mib

    def restore(self, image, terminal):
        self.wire(terminal)
        return restore(self.job, self.store, image)

    def examine(self):
        examiner = MobilityCheck(self.job, 1000)
        examiner.begin_if_due(self.freezer.members())
        examiner.finish()
        return examiner.mobility.blockers, examiner.mobility.connections

    def states(self):
        return [each.state.decode() for each in self.freezer.members() if each.state != b"Z"]

    def observe(self):
        self.freezer.observe(self.freezer.members())

    def freeze(self):
        self.freezer.stop()
        self.freezer.settle(30)

    def thaw(self):
        self.freezer.thaw()

    def signal(self, *numbers):
        for number in numbers:
            os.kill(self.job.leader, number)

    def leave(self):
        os.kill(-1, 9)
        with suppress(ChildProcessError):
            while os.wait():
                pass
        self.job.appends.close()
        self.job.leave_host()

    def conclude(self):
        self.job.appends.close()
        self.job.end()

    def type(self, text):
        os.write(self.input, text.encode())

    def wait(self):
        while not (ended := os.waitpid(self.job.leader, os.WNOHANG))[0]:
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
    if fork_init(f"{sys.argv[1]}/ssh"):
        os.wait()
    else:
        Supervisor(sys.argv[1], int(sys.argv[2])).serve()
