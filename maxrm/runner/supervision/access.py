"""Serves the channels with which a job's user reaches into it: `exec`, `forward` and `signal`."""

import signal
import socket
from contextlib import suppress

from maxrm.model.spec import SignalTarget
from maxrm.runner.streams.client_link import ClientLink
from maxrm.runner.streams.ports import PortRelay
from maxrm.runner.supervision.commands import Commands
from maxrm.runner.supervision.job import SupervisedJob
from maxrm.wire.messages.link import AccessService, Exec, Ports, SendSignal
from maxrm.wire.messages.streams import Failed, Got
from maxrm.wire.messages.terminal import Dismissed
from maxrm.wire.transport.frames import frame
from maxrm.wire.transport.loop import Callback, Loop

_FROZEN = "it is frozen, and nothing else of yours may run on its host meanwhile; see 'maxrm why'"


class JobAccess:
    """`review` has the attempt look at its conditions again, which may thaw the job."""

    def __init__(self, loop: Loop, job: SupervisedJob, tmpdir: str, review: Callback) -> None:
        self._loop, self._job, self._tmpdir, self._review = loop, job, tmpdir, review
        self.commands = Commands(loop, job)
        self._relays: dict[str, PortRelay] = {}
        self._until_thawed: list[tuple[Exec, socket.socket]] = []
        self._is_arriving = False
        self._session_ids: set[str] = set()  # of all commands and relays so far

    @property
    def is_in_use(self) -> bool:
        in_use = (relay.is_in_use for relay in self._relays.values())
        return self._is_arriving or bool(self.commands) or any(in_use)

    def serve(self, service: AccessService, end: socket.socket) -> None:
        self._relays = {id: relay for id, relay in self._relays.items() if not relay.is_closed}
        if isinstance(service, SendSignal):
            _answer(end, self._signal(service.number, service.to))
        elif session := self.commands.streams.get(service.id) or self._relays.get(service.id):
            session.adopt(end)
        elif service.id in self._session_ids:  # it was closed while its client was away
            _answer(end, Dismissed(by_another=False))
        elif isinstance(service, Exec) and service.is_step and not self._job.running:
            self._until_thawed.append((service, end))
        else:
            self._session_ids.add(service.id)
            self._begin(service).adopt(end)

    def catch_up(self) -> None:
        """Call this whenever the job may have been thawed, or a process may have ended."""
        self.commands.collect()
        while self._until_thawed and self._job.running:
            self.serve(*self._until_thawed.pop(0))
        for relay in self._relays.values():
            relay.connect_waiting()

    def prepare_for_move(self, serves: str) -> None:
        self.commands.end_all("the job had to move")
        if serves == "jupyter":  # a cell that is run during the move then waits in the browser
            for relay in self._relays.values():
                relay.hang_up()

    def close(self) -> None:
        self.commands.collect()
        self.commands.end_all("the job has ended, or has left its host")
        while self._until_thawed:
            self._until_thawed.pop()[1].close()
        while self._relays:
            self._relays.popitem()[1].finish()

    def _begin(self, service: Exec | Ports) -> ClientLink:
        if isinstance(service, Exec):
            self._start(service)
            return self.commands.streams[service.id]
        relay = PortRelay(self._loop, self._tmpdir, lambda: self._job.running, self._review)
        self._relays[service.id] = relay
        return relay

    def _start(self, request: Exec) -> None:
        self._is_arriving = True  # a detached job is frozen only while nobody uses it
        self._review()
        if self._job.running and not self._job.limits.has_joined:
            self._job.join_cgroup()
        self.commands.start(request, "" if self._job.running else _FROZEN)
        self._is_arriving = False

    def _signal(self, number: int, to: SignalTarget) -> Got | Failed:
        job = self._job
        if number == signal.SIGCONT and not job.running:
            return Failed("maxrm has frozen it, and will let it go on; see 'maxrm why'")
        if to != "job":
            job.signal_script_or_steps(number, to_steps=to == "steps")
        elif number in (signal.SIGUSR1, signal.SIGUSR2):  # these would kill a script around it
            job.tree.signal_expecting(number)
        else:
            job.tree.signal_group(number)
        return Got()


def _answer(end: socket.socket, message: Got | Failed | Dismissed) -> None:
    with end, suppress(OSError):
        end.sendall(frame(message))
