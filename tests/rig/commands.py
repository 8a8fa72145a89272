"""Running the real `maxrm` command, in the same way on every kind of test pool."""

import json
import subprocess
import sys
from pathlib import Path

from tests.rig.polling import eventually

BIN = Path(sys.executable).parent
PATH = f"{BIN}:/usr/local/bin:/usr/bin:/bin"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def finish(process, *, input=None, check=True, timeout=90):
    """Waits for a process that has pipes. With `check`, a failure shows what it printed."""
    try:
        out, err = process.communicate(input, timeout)
    except subprocess.TimeoutExpired as late:
        process.kill()
        process.wait()
        raise AssertionError(
            f"{process.args} took over {timeout} s\n{late.stdout!r}\n{late.stderr!r}"
        ) from None
    if check and process.returncode:
        raise AssertionError(f"{process.args} exited {process.returncode}\n{out}\n{err}")
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def log_tails(folder, pattern, lines=60):
    """The last lines of each log that matches, by path within `folder`."""
    return {
        str(log.relative_to(folder)): "\n".join(tail)
        for log in sorted(folder.glob(pattern))
        if (tail := log.read_text(errors="replace").splitlines()[-lines:])
    }


class Commands:
    """Short forms for anything with `spawn(*argv, **options)`. Options pass through to it."""

    program = "maxrm"

    def run(self, *argv, input=None, check=True, timeout=90, text=True, **options):
        """Runs a command to its end, and returns a CompletedProcess."""
        process = self.spawn(*argv, text=text, **(PIPES | options))
        return finish(process, input=input, check=check, timeout=timeout)

    def sh(self, line, **options):
        """The stripped output of a shell line."""
        return self.run("sh", "-c", line, **options).stdout.strip()

    def python(self, source, *args, **options):
        """The stripped output of a Python program, which can import maxrm."""
        return self.run(sys.executable, "-c", source, *args, **options).stdout.strip()

    def maxrm(self, *args, **options):
        return self.run(self.program, *args, **options)

    def json(self, *args, **options):
        """The parsed output of `maxrm ARGS --json`."""
        args = list(args)
        args.insert(args.index("--") if "--" in args else len(args), "--json")
        return json.loads(self.maxrm(*args, **options).stdout)

    def submit(self, *args, **options):
        """The id that `maxrm submit ARGS` prints."""
        return self.maxrm("submit", *args, **options).stdout.strip()

    def job(self, job_id, **options):
        return self.json("show", job_id, **options)

    def job_in(self, job_id, *states, timeout=60, **options):
        """The job, once it is in one of `states`."""

        def reached():
            job = self.job(job_id, **options)
            assert job["state"] in states, job
            return job

        return eventually(reached, f"job {job_id} to be {' or '.join(states)}", timeout=timeout)
