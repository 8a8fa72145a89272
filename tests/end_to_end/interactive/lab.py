"""A pool for the tests and benchmarks of interactive work."""

import contextlib
import subprocess

from tests.rig import Pool, eventually


class Lab(Pool):
    """Commands run as alice on ws1, which is her own machine and takes no jobs."""

    def spawn(self, *argv, user="alice", **options):
        return super().spawn(*argv, user=user, **options)

    def detached(self, *words):
        return self.maxrm("run", "--detach", *words).stdout.strip()

    def host_of(self, job):
        return self.rig[self.job(job)["host"]]

    @contextlib.contextmanager
    def started(self, *words, **options):
        """A maxrm command that stays, until the end of the block."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with self.spawn("maxrm", *words, **pipes | options) as process:
            try:
                yield process
            finally:
                process.terminate()


def start_lab(rig, xml=""):
    Pool(rig, xml=xml, owner={"idle": "2s", "grace": "2s"}).up()
    lab = Lab(rig, xml=xml, owner={"idle": "2s", "grace": "2s"})
    lab.maxrm("admin", "drain", "ws1", user="pool")
    for user in ("alice", "bob"):
        lab.join(user)
    eventually(lambda: not any(host["checkpoint_problem"] for host in lab.json("hosts")))
    return lab
