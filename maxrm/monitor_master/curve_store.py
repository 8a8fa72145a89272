"""Saves a class's curves in a file, and loads them from there or from another monitor master."""

import logging
import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import quote

from maxrm.model.errors import InvalidInput, MaxrmError, NewerFormat
from maxrm.model.pools.deployment import Deployment
from maxrm.wire.messages import monitoring
from maxrm.wire.stored import write_atomically
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.sockets import Context, client_socket

if TYPE_CHECKING:
    from maxrm.monitor_master.curves import ClassCurves

_START_DELAY_S = 3.0  # importing numpy would compete with the pool's first job
_SAVE_S = 600.0
_STALE_S = 3600.0  # if the file is older, a peer's curves are preferred
_PEER_TIMEOUT_MS = 3000

log = logging.getLogger(__name__)


def curves_path(folder: str, os_class: str) -> str:
    return os.path.join(folder, f"curves-{quote(os_class, safe='')}")


class CurveStore:
    """A thread begins to load the curves a few seconds after this object is made."""

    def __init__(self, folder: str, deployment: Deployment, os_class: str) -> None:
        self._path = curves_path(folder, os_class)
        self._deployment, self._os_class = deployment, os_class
        self._may_write = True
        self._writing = threading.Lock()
        self._save_at = time.monotonic() + _SAVE_S
        self._needed = threading.Event()
        self._loading: Future[ClassCurves] = Future()
        threading.Thread(target=self._load_later, daemon=True).start()

    def load_now(self) -> None:
        """Skip the delay before loading."""
        self._needed.set()

    def loaded(self) -> "ClassCurves | None":
        return self._loading.result() if self._loading.done() else None

    def save_if_due(self, curves: "ClassCurves", now: float) -> None:
        if now >= self._save_at:
            self._save_at = now + _SAVE_S
            self.save(curves, wait=False)

    def save(self, curves: "ClassCurves", *, wait: bool) -> None:
        if self._may_write:
            writer = threading.Thread(target=self._write, args=(curves.dump(),), daemon=True)
            writer.start()
            writer.join(None if wait else 0)

    def _write(self, data: bytes) -> None:
        try:
            with self._writing:
                write_atomically(self._path, data)
        except OSError as error:
            log.warning("cannot save the curves in %s: %s", self._path, error.strerror)

    def _load_later(self) -> None:
        self._needed.wait(_START_DELAY_S)
        try:
            self._loading.set_result(self._load())
        except Exception as error:
            self._loading.set_exception(error)

    def _load(self) -> "ClassCurves":
        from maxrm.monitor_master.curves import ClassCurves

        own = None
        try:
            with open(self._path, "rb") as file:
                own = ClassCurves.load(file.read())
            if time.time() - os.stat(self._path).st_mtime < _STALE_S:
                return own
        except FileNotFoundError:
            pass
        except (NewerFormat, OSError) as error:
            self._may_write = False
            log.error("%s is left untouched, and nothing will be saved: %s", self._path, error)
        except InvalidInput as error:
            log.error("%s is set aside: %s", self._path, error)
            with suppress(OSError):
                os.replace(self._path, f"{self._path}.damaged")
        for host in self._deployment.address.schedulers:
            with suppress(MaxrmError):
                if host != self._deployment.host and (data := self._fetch_from(host)):
                    curves = ClassCurves.load(data)
                    log.info("took the curves of %d hosts from %s", len(curves.hosts()), host)
                    return curves
        return ClassCurves() if own is None else own

    def _fetch_from(self, host: str) -> bytes:
        """The peer's curves; empty if it has none or does not answer."""
        assert self._deployment.secrets is not None
        key = self._deployment.secrets.server
        parts = []
        with Context() as context, client_socket(context, key, key.public) as socket:
            socket.connect(monitoring.endpoint(self._deployment, self._os_class, host))
            socket.send(encode(monitoring.AskCurves()))
            while socket.poll(_PEER_TIMEOUT_MS):
                part: monitoring.CurvesPart = decode(socket.recv(), monitoring.CurvesPart)
                parts.append(part.data)
                if part.last:
                    return b"".join(parts)
        return b""
