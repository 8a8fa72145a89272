"""Runs on a test host as an ordinary user, and times one batch system from its user's side.

Its source is passed with `python -c`, as that user may be unable to read the checkout. Each line of
stdin is a JSON list of a method's name and its arguments, and is answered with a line of JSON.
"""

import json
import os
import pty
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

# Every system starts this same job, which says when it ran.
CLOCK = ["/usr/bin/date", "+%s.%N"]
TRUE = "/usr/bin/true"
DISCARDED = {"output": os.devnull, "error": os.devnull}  # as the rivals discard both


def output(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


class System:
    """A subclass has `run_clock(path)` and `run_many(count)`, which return once all has ended."""

    def start_ms(self):
        said = Path("clock.out").absolute()
        said.unlink(missing_ok=True)
        began = time.time()
        self.run_clock(str(said))
        return (float(said.read_text()) - began) * 1000

    def jobs_per_s(self, count):
        began = time.monotonic()
        self.run_many(count)
        return count / (time.monotonic() - began)

    def command_ms(self, *argv):
        began = time.monotonic()
        subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        return (time.monotonic() - began) * 1000


class Person:
    def echo_ms(self, keys, *prefix):
        """Types into `cat` in a remote terminal, and times the echo of each key."""
        pid, terminal = pty.fork()
        if pid == 0:
            os.execvp(prefix[0], [*prefix, "cat", "/proc/sys/kernel/ostype", "-"])
        while b"Linux" not in os.read(terminal, 65536):
            pass
        times = []
        for _ in range(keys):
            time.sleep(0.02)
            began = time.monotonic()
            os.write(terminal, b"x")
            assert os.read(terminal, 100) == b"x"
            times.append((time.monotonic() - began) * 1000)
        os.write(terminal, b"\x03")
        os.waitpid(pid, 0)
        os.close(terminal)
        return times

    def download_mb_s(self, port):
        began, size, buffer = time.monotonic(), 0, bytearray(2**20)
        with socket.create_connection(("127.0.0.1", port)) as server:
            while count := server.recv_into(buffer):
                size += count
        return size / 1e6 / (time.monotonic() - began)


class Maxrm(System):
    def __init__(self, **fields):
        from maxrm.client import Client, JobSpec

        self.client = Client()
        self.spec = lambda **more: JobSpec(**fields, **more)

    def complete(self, **fields):
        (job,) = self.client.wait(self.client.submit(self.spec(**fields)).id)
        assert job.state == "completed", job
        self.last = job

    def run_clock(self, path):
        self.complete(command=tuple(CLOCK), output=path, error=os.devnull)

    def run_many(self, count):
        self.complete(command=(TRUE,), tasks=tuple(range(count)), **DISCARDED)

    def run_singly(self, count):
        spec = self.spec(command=(TRUE,), output=os.devnull)
        jobs = self.client.wait(*(self.client.submit(spec).id for _ in range(count)))
        assert {job.state for job in jobs} == {"completed"}

    def submit_ms(self):
        began = time.monotonic()
        self.client.submit(self.spec(command=(TRUE,), hold=True))
        return (time.monotonic() - began) * 1000

    def running_on(self):
        return [job.host for job in self.client.jobs(placed=True) if job.state == "running"]

    def keep_asking(self):
        def ask():
            while True:
                began = time.monotonic()
                self.client.job("1")
                self.waits_s.append(time.monotonic() - began)
                time.sleep(0.01)

        self.waits_s = []
        threading.Thread(target=ask, daemon=True).start()

    def longest_wait_ms(self):
        """The longest wait since the last call, including the request that is under way."""
        answered = len(self.waits_s)
        while len(self.waits_s) == answered:
            time.sleep(0.005)
        waits_s, self.waits_s = self.waits_s, []
        return max(waits_s) * 1000

    def last_attempt(self):
        return {name: getattr(self.last.attempts[-1], name) for name in ("host", "movable")}


class HyperQueue(System):
    def __init__(self, slots):
        from hyperqueue import Job
        from hyperqueue.cluster import LocalCluster, WorkerConfig

        self.cluster = LocalCluster(worker_config=WorkerConfig(cores=slots))
        self.client, self.new_job = self.cluster.client(), Job

    def complete(self, words, count, stdout):
        job = self.new_job()
        for _ in range(count):
            job.program(words, stdout=stdout, stderr=None)
        # The client's own `wait_for_jobs` would spend time on a progress bar.
        assert not self.client.connection.wait_for_jobs((self.client.submit(job).id,), lambda _: 0)

    def run_clock(self, path):
        self.complete(CLOCK, 1, path)

    def run_many(self, count):
        self.complete([TRUE], count, None)


class Xargs(System):
    def __init__(self, slots):
        self.slots = slots

    def run_many(self, count):
        output("xargs", f"-P{self.slots}", "-n1", TRUE, input="x\n" * count)


class Slurm(System):
    def complete(self, words, *flags):
        job = output("sbatch", "--parsable", *flags, f"--wrap=exec {' '.join(words)}").strip()
        # `sbatch --wait` looks too seldom to time anything.
        while output("squeue", "--noheader", f"--jobs={job}"):
            time.sleep(0.2)

    def run_clock(self, path):
        self.complete(CLOCK, f"--output={path}")

    def run_many(self, count):
        self.complete([TRUE], f"--array=1-{count}", f"--output={os.devnull}")


class Condor(System):
    def complete(self, words, count, stdout):
        log = Path("condor.log")
        log.unlink(missing_ok=True)
        lines = [f"executable = {words[0]}", f"arguments = {' '.join(words[1:])}"]
        lines += [f"output = {stdout}", f"log = {log}", "should_transfer_files = NO"]
        lines += ["request_memory = 16", "request_disk = 16", f"queue {count}"]
        output("condor_submit", input="\n".join(lines) + "\n")
        output("condor_wait", log)
        assert log.read_text().count("Normal termination (return value 0)") == count

    def run_clock(self, path):
        self.complete(CLOCK, 1, path)

    def run_many(self, count):
        self.complete([TRUE], count, os.devnull)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # HyperQueue's server prints a greeting
    driven = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(driven, method)(*arguments)), file=answers, flush=True)
