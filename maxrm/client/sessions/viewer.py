"""Shows a job's desktop here, in a VNC viewer that is started again after each move."""

import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from maxrm.client.forward import Forward
from maxrm.client.interactive.ports import LocalPorts
from maxrm.model.errors import Unavailable
from maxrm.model.jobs import JobInfo
from maxrm.model.programs import VNC_VIEWER
from maxrm.wire.rpc.client import RpcClient

_OPTIONS = (
    "-AlertOnFatalError=0", "-SecurityTypes=None", "-Shared", "-RemoteResize",
    "-AutoSelect=0", "-NoJPEG",  # which would blur text
)  # fmt: skip


def find_viewer() -> str:
    """Raises Unavailable if no desktop can be shown here."""
    if not (program := VNC_VIEWER.find()):
        raise Unavailable(f"this machine {VNC_VIEWER.absence}")
    if not os.environ.get("DISPLAY"):
        raise Unavailable("a desktop needs DISPLAY set; use a desktop session, or add --detach")
    return program


@contextmanager
def showing(connection: RpcClient, job: JobInfo) -> Iterator[int]:
    """Yields a descriptor that can be read once the user has closed the viewer."""
    program = find_viewer()
    with tempfile.TemporaryDirectory(prefix="maxrm-") as folder:
        listener = socket.create_server(f"{folder}/desktop", family=socket.AF_UNIX)
        ports, command = LocalPorts(listener, 0), [program, *_OPTIONS, f"{folder}/desktop"]
        with Forward(connection, job, ports), closing(_Viewer(command, ports)) as viewer:
            yield viewer.closed


class _Viewer:
    def __init__(self, command: list[str], ports: LocalPorts) -> None:
        self.closed, self._closing = os.pipe()
        self._command, self._ports = command, ports
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_wanted = True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self._lock:
            self._is_wanted = False
            if self._process:
                self._process.kill()
        self._thread.join()
        os.close(self.closed)

    def _run(self) -> None:
        try:
            while self._show_once():
                pass
        finally:
            os.close(self._closing)

    def _show_once(self) -> bool:
        """Returns True if the viewer ended only because its connection was cut."""
        cuts = self._ports.cut_connections
        with self._lock:
            if not self._is_wanted:
                return False
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(self._command, stdin=quiet, stdout=quiet, stderr=quiet)
        self._process.wait()
        return self._ports.cut_connections > cuts
