"""What the verbs of interactive jobs share: starting or joining one, and exiting as it did."""

import os
import sys
from contextlib import ExitStack, suppress

import click
from msgspec.structs import replace

from maxrm.cli.options.job_flags import BATCH_ONLY
from maxrm.cli.output import print_message
from maxrm.client import Client, JobInfo, JobSpec
from maxrm.client.interactive.interrupted import Interrupted
from maxrm.model.errors import InvalidInput, NotFound, Refused
from maxrm.model.platforms import require_unix
from maxrm.model.spec import Session

MAXRM_FAILED = 125
NOT_OFFERED = BATCH_ONLY | {"checkpoint-every"}  # the job flags that these verbs lack

tty_option = click.option(
    "-t/-T",
    "--tty/--no-tty",
    default=None,
    help="Give it a terminal, or pipes. By default a terminal if stdin and stdout are one.",
)
no_input_option = click.option(
    "-n", "--no-input", is_flag=True, help="Leave stdin unread, as in a 'read' loop."
)
local_option = click.option(
    "--local", type=click.IntRange(0, 65_535), default=0, metavar="PORT", help="Use this port here."
)
x11_option = click.option("-X", "--x11", is_flag=True, help="Show the job's X11 windows here.")


def run_interactively(
    spec: JobSpec, *, pty: bool | None = None, x11: bool = False, no_input: bool = False
) -> int:
    """Run the job on this process's streams, and return the exit status for maxrm."""
    require_unix("an interactive job", "use 'maxrm submit' instead")
    stdin, stdout, stderr = _descriptors(spec)
    spec = replace(spec, input=None, output=None, error=None, append=False)
    try:
        with Client() as client:
            source = None if no_input else stdin
            job = client.run(spec, stdin=source, stdout=stdout, stderr=stderr, pty=pty, x11=x11)
            return _status_after(client, job)
    except Interrupted as interruption:
        return 128 + interruption.number


def start_detached(spec: JobSpec, session: Session, *, attach: bool, local: int = 0) -> int:
    """Start a job that needs no client. Then attach to it, or else print its id."""
    if spec.input or spec.output or spec.error:
        raise click.UsageError("a job that can be detached takes no --input, --output or --error")
    with Client() as client:
        job = client.start(spec, session)
        if job.ended and not job.started_at:
            return exit_status(job)
        if attach:
            return attach_to(client, job, local)
    print(job.id)
    return 0


def attach_to(client: Client, job: JobInfo, local: int = 0) -> int:
    """Show the job here in the way of its kind, and return the exit status for maxrm."""
    with ExitStack() as stack:
        if job.session == "jupyter" and not job.ended:
            with suppress(Refused):  # it has ended meanwhile, and its output follows
                url = stack.enter_context(client.forward(job.id, local=local)).url
                print(url, flush=True)
                _open_browser(url)
            job = client.job(job.id)
        if job.ended and job.session and job.output:
            with suppress(NotFound):  # a client has seen all of its output
                sys.stderr.buffer.writelines(client.logs(job.id))
        else:
            job = client.attach(job.id, stdout=2 if job.session == "jupyter" else 1)
    return _status_after(client, job)


def _open_browser(url: str) -> None:
    """A browser for terminals would take this one over. Other users can read command lines."""
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        return
    import threading
    import webbrowser

    from maxrm.client.sessions.attaching import redirect_page

    threading.Thread(target=webbrowser.open, args=(redirect_page(url),), daemon=True).start()


def _status_after(client: Client, job: JobInfo) -> int:
    if not job.ended:
        id = job.id
        print_message(
            f"job {id} goes on; 'maxrm attach {id}' returns, and 'maxrm cancel {id}' ends it"
        )
        return 0
    status = exit_status(job)
    if job.spool:
        from maxrm.cli.staged_results import fetch_quietly

        return status if fetch_quietly(client, job.id) else MAXRM_FAILED
    return status


def _descriptors(spec: JobSpec) -> list[int]:
    """This process's streams, or the files that the flags name, opened here as a shell would."""
    # Two flags may name one file, and must not overwrite each other.
    writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if spec.append else os.O_TRUNC)
    found = [0, 1, 2]
    for fd, name in enumerate((spec.input, spec.output, spec.error)):
        if name:
            path = os.path.join(spec.folder or "", name)
            try:
                found[fd] = os.open(path, writing if fd else os.O_RDONLY, 0o666)
            except OSError as error:
                verb = "write" if fd else "read"
                raise InvalidInput(f"cannot {verb} {path}: {error.strerror}") from None
    return found


def exit_status(job: JobInfo) -> int:
    """The status that a shell would give. If maxrm ended the job, this prints the reason."""
    status = 128 + job.signal if job.signal else job.exit_code
    outcome = job.attempts[-1].outcome if job.attempts else None
    if outcome in ("completed", "failed") and status is not None:
        return status
    print_message(f"job {job.id} {job.state}" + (f": {job.reason}" if job.reason else ""))
    return status if status and outcome not in ("lost", "abandoned") else MAXRM_FAILED
