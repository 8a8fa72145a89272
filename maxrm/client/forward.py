"""A local address that leads to a server in a job, wherever the job is."""

import threading
from contextlib import closing
from typing import Self

from maxrm.client.interactive.follower import JobFollower, Left, last_ended_attempt
from maxrm.client.interactive.ports import LocalPorts
from maxrm.model.errors import MaxrmError, TimedOut
from maxrm.model.jobs import JobInfo
from maxrm.wire.messages.link import Ports
from maxrm.wire.rpc.client import RpcClient


class Forward:
    """`Client.forward` makes one. It works in a thread, until it is closed or the job ends.

    Only programs of this user can connect to `port` on 127.0.0.1. Its notices are logged.
    """

    def __init__(self, connection: RpcClient, job: JobInfo, ports: LocalPorts) -> None:
        self.job, self.port = job.id, ports.local_port
        self.url = f"http://127.0.0.1:{self.port}/"
        self._ports = ports
        self._result: JobInfo | MaxrmError | None = None
        own = RpcClient(connection.membership, connection.timeout_s)  # it may outlive the client
        own.master = connection.master
        self._thread = threading.Thread(target=self._run, args=(own, job), daemon=True)
        self._thread.start()

    def wait(self, timeout_s: float | None = None) -> JobInfo | None:
        """Block until the job has ended, and return it. Returns None if this was closed first."""
        self._thread.join(timeout_s)
        if self._thread.is_alive():
            raise TimedOut(f"job {self.job} is still there after {timeout_s:g} s")
        if isinstance(self._result, MaxrmError):
            raise self._result
        return self._result

    def close(self) -> None:
        """Stop forwarding. The job goes on."""
        self._ports.stop()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, connection: RpcClient, job: JobInfo) -> None:
        ports = self._ports
        with closing(connection), closing(ports):
            follower = JobFollower(connection, ports, lambda id, n: Ports(id, n, ports.session_id))
            try:
                self._result = follower.follow(job.id, last_ended_attempt(job))
            except Left:
                pass
            except MaxrmError as error:
                self._result = error
            finally:
                follower.close()
