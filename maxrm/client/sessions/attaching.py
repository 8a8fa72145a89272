"""What `Client.attach` and `Client.forward` do for each kind of job."""

import atexit
import html
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from maxrm.client.interactive import session
from maxrm.client.interactive.console import Console
from maxrm.client.interactive.follower import last_ended_attempt
from maxrm.client.jobs import access
from maxrm.model.errors import InvalidInput, Refused
from maxrm.model.jobs import JobInfo
from maxrm.model.platforms import require_linux
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.requests import AwaitJobs

if TYPE_CHECKING:
    from maxrm.client.forward import Forward


def attach(
    connection: RpcClient, job: JobInfo, stdin: int | None, stdout: int, stderr: int
) -> JobInfo | None:
    """Returns the job once it has ended, or None once it is detached."""
    if access.check_own(job).session is None:
        raise Refused(
            f"job {job.id} is a batch job; see its output with 'maxrm logs -f {job.id}', or open "
            f"a shell in it with 'maxrm exec {job.id} -- bash'"
        )
    takes_input = job.session in ("terminal", "pipes")
    console = Console(stdin if takes_input else None, stdout, stderr, job.session == "terminal")
    if job.session != "desktop":
        return session.attach(connection, job, console)
    require_linux("showing a job's desktop", "attach from a Linux machine")
    from maxrm.client.sessions.viewer import showing

    with showing(connection, job) as viewer_closed:
        return session.attach(connection, job, console, leave=viewer_closed)


def forward(connection: RpcClient, job: JobInfo, port: int | None, local: int) -> "Forward":
    from maxrm.client.forward import Forward
    from maxrm.client.interactive.ports import LocalPorts, listen

    access.check_own(job)
    if not (0 <= local < 2**16 and (port is None or 0 < port < 2**16)):
        raise InvalidInput("a port is a number from 1 to 65535")
    if port:
        return Forward(connection, job, LocalPorts(listen(local), port))
    if job.session != "jupyter":
        raise InvalidInput(f"job {job.id} is not one of 'maxrm jupyter'; name one of its ports")
    started = AwaitJobs((job.id,), "started", last_ended_attempt(job))
    job = access.check_own(connection.call(started, list[JobInfo])[0])
    token = access.jupyter_token(connection, job)
    opened = Forward(connection, job, LocalPorts(listen(local), 0))
    opened.url += f"lab?token={token}"
    if not access.await_server(opened.port):
        opened.close()
        raise Refused(f"JupyterLab ended as it started; 'maxrm logs {job.id}' has its output")
    return opened


def redirect_page(url: str) -> str:
    """The address of a private file that leads to `url`, whose token must be in no command line.

    The file is in the home folder, since a browser from a snap cannot read hidden ones or /tmp.
    """
    fd, path = tempfile.mkstemp(".html", "maxrm-jupyter-", os.path.expanduser("~"))
    atexit.register(Path(path).unlink, missing_ok=True)
    with open(fd, "w") as file:
        file.write(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">\n')
    return Path(path).as_uri()
