"""The runner's side of its supervisors: forking them, finding them again, and burying them."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress

from maxrm.model.errors import MaxrmError
from maxrm.runner import unix_sockets
from maxrm.runner.channel import SocketChannel
from maxrm.runner.messages import FromSupervisor, Retiring, SlaveOffered, SlaveWanted
from maxrm.runner.state_recovery import FileIdentity
from maxrm.runner.supervision.slave_link import uid_of
from maxrm.runner.supervision.supervisor import RunnerContext, supervise
from maxrm.system.linux.cgroups import Cgroup
from maxrm.system.linux.process_control import kill_marked
from maxrm.system.linux.unix_sockets import peer_credentials
from maxrm.wire.messages import owner
from maxrm.wire.messages.orders import AttemptEnded, AttemptKey, Report, StartAttempt
from maxrm.wire.transport.frames import frame
from maxrm.wire.transport.loop import Loop

_MOST_SPARES = 32
_NAMESPACE_REUSE_S = 10.0  # an older mount namespace might miss what the host has mounted since
_SWEEP_AGAIN_S = 0.05
_NOT_MOVABLE = "it was not started as a movable job"


class SupervisorHandle:
    """One supervisor process, as its runner knows it."""

    channel: SocketChannel[FromSupervisor]

    def __init__(self, mark: int, pid: int, reusable: bool) -> None:
        self.mark = mark
        self.pid = pid
        self.reusable = reusable
        self.movable = False
        self.key: AttemptKey | None = None


class SupervisorPool:
    """`on_gone` hears of an attempt whose supervisor vanished, once nothing of it is left."""

    def __init__(
        self,
        site: RunnerContext,
        loop: Loop,
        on_report: Callable[[Report], object],
        on_gone: Callable[[AttemptKey], object],
    ) -> None:
        self._site = site
        self._loop = loop
        self._on_report = on_report
        self._on_gone = on_gone
        self._spares: list[SupervisorHandle] = []
        self.lock = FileIdentity(site.layout.lock)

    def take(self, order: StartAttempt) -> SupervisorHandle:
        """A supervisor that waits for this attempt's StartAttempt. Raises OSError."""
        movable, reusable = order.launch.movable, not (order.launch.interactive or order.image)
        supervisor = self._spare(movable) if reusable else None
        supervisor = supervisor or self._fork(movable, reusable)
        supervisor.key = order.job, order.attempt
        return supervisor

    def start(self, supervisor: SupervisorHandle, order: StartAttempt) -> None:
        """A guest cannot start before the slave has answered, so its link goes with the order."""
        if order.launch.guest and supervisor.movable:
            supervisor.channel.queue(frame(order))
            self._offer_slave(supervisor, uid_of(order.launch.pool_account))
        else:
            supervisor.channel.send(order)

    def _offer_slave(self, supervisor: SupervisorHandle, uid: int) -> None:
        offer = SlaveOffered(supervisor.pid)
        if link := owner.connect(self._site.pool_id, uid):
            with link:
                supervisor.channel.send_enclosing(offer, link)
        else:
            supervisor.channel.send(offer)

    def release(self, supervisor: SupervisorHandle) -> None:
        supervisor.key = None
        if supervisor.reusable and len(self._spares) < _MOST_SPARES:
            self._spares.append(supervisor)
        else:
            supervisor.channel.close()
            self._remove_socket(supervisor.mark)

    def find(self, mark: int, key: AttemptKey) -> SupervisorHandle | None:
        """Take over from an earlier runner. If the supervisor is dead, `on_gone` follows."""
        link = unix_sockets.connect(self._site.layout.supervisor_socket(mark))
        if link is None:
            self._bury(mark, key)
            return None
        supervisor = SupervisorHandle(mark, peer_credentials(link).pid, reusable=False)
        supervisor.key = key
        self._attach(supervisor, link)
        return supervisor

    def remove_sockets_except(self, marks: set[int]) -> None:
        for name in os.listdir(self._site.layout.supervisors):
            with suppress(ValueError):
                if int(name, 16) not in marks:
                    self._remove_socket(int(name, 16))

    def dismiss_spares(self) -> None:
        for supervisor in list(self._spares):
            self._retire(supervisor)

    def _retire(self, supervisor: SupervisorHandle) -> None:
        supervisor.reusable = False
        if supervisor in self._spares:
            self._spares.remove(supervisor)
            self.release(supervisor)

    def _spare(self, movable: bool) -> SupervisorHandle | None:
        for supervisor in self._spares[::-1]:
            if supervisor.movable == movable:
                supervisor.channel.receive()  # it may have died in this very turn of the loop
                if supervisor.channel.is_open:
                    self._spares.remove(supervisor)
                    return supervisor
        return None

    def _fork(self, movable: bool, reusable: bool) -> SupervisorHandle:
        mark = 2**60 | int.from_bytes(os.urandom(7), "big")
        listener = unix_sockets.listen(self._site.layout.supervisor_socket(mark))
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                pid, unmovable = _fork_process(movable, self._site.layout.ssh_config)
                if pid == 0:
                    supervise(self._site, mark, (theirs, listener), unmovable)
        except OSError:
            self._remove_socket(mark)
            raise
        finally:
            listener.close()
        supervisor = SupervisorHandle(mark, pid, reusable)
        supervisor.movable = movable
        self._attach(supervisor, ours)
        if movable:
            self._loop.call_later(_NAMESPACE_REUSE_S, lambda: self._retire(supervisor))
        return supervisor

    def _attach(self, supervisor: SupervisorHandle, link: socket.socket) -> None:
        supervisor.channel = SocketChannel(
            self._loop,
            link,
            FromSupervisor,
            lambda message: self._hear(supervisor, message),
            lambda: self._lose(supervisor),
        )

    def _hear(self, supervisor: SupervisorHandle, message: FromSupervisor) -> None:
        if isinstance(message, SlaveWanted):
            self._offer_slave(supervisor, message.uid)
            return
        if isinstance(message, Retiring):
            supervisor.reusable = False
            return
        if isinstance(message, AttemptEnded):
            supervisor.reusable &= message.outcome != "lost"  # it may have been told to end
            self.release(supervisor)
        self._on_report(message)

    def _lose(self, supervisor: SupervisorHandle) -> None:
        if supervisor in self._spares:
            self._spares.remove(supervisor)
        if not self.lock.is_lost():  # or else a later runner has taken it over
            self._bury(supervisor.mark, supervisor.key)

    def _bury(self, mark: int, key: AttemptKey | None) -> None:
        if key and not kill_marked(mark):
            self._loop.call_later(_SWEEP_AGAIN_S, lambda: self._bury(mark, key))
            return
        self._remove_socket(mark)
        Cgroup(self._site.homes, mark).remove()
        if key:
            self._on_gone(key)

    def _remove_socket(self, mark: int) -> None:
        with suppress(OSError):
            os.unlink(self._site.layout.supervisor_socket(mark))


def _fork_process(movable: bool, ssh_config_folder: str) -> tuple[int, str]:
    """As `os.fork`, with why the child has no namespaces."""
    unmovable = _NOT_MOVABLE
    if movable:
        # Imported before the fork, so that all movable supervisors share one copy.
        import maxrm.runner.supervision.checkpoints  # noqa: F401
        from maxrm.sandbox import namespaces

        try:
            return namespaces.fork_init(ssh_config_folder), ""
        except MaxrmError as error:
            unmovable = str(error)
    return os.fork(), unmovable
