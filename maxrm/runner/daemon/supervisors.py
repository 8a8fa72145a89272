"""Forks the runner's supervisors, reuses them, finds them again and cleans up after them."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from maxrm.model.errors import MaxrmError
from maxrm.runner import unix_sockets
from maxrm.runner.channel import SocketChannel
from maxrm.runner.messages import FromSupervisor, Retiring, SlaveOffered, SlaveWanted
from maxrm.runner.state_recovery import FileIdentity
from maxrm.runner.supervision.slave_link import uid_of
from maxrm.runner.supervision.supervisor import RunnerContext, supervise
from maxrm.system.linux.cgroups import Cgroup
from maxrm.system.linux.process_control import ends_within, kill_marked
from maxrm.system.linux.unix_sockets import peer_credentials
from maxrm.wire.messages import owner
from maxrm.wire.messages.orders import AttemptEnded, AttemptKey, AttemptReport, StartAttempt
from maxrm.wire.transport.frames import frame
from maxrm.wire.transport.loop import Loop

_MAX_IDLE = 32
_NAMESPACE_REUSE_S = 10.0  # an older mount namespace might miss what the host has mounted since
_SWEEP_AGAIN_S = 0.05
_EXIT_S = 2.0  # a call that a file server has already received may not be killable
_NOT_MOVABLE = "it was not started as a movable job"


class SupervisorHandle:
    """One supervisor process, as its runner knows it."""

    channel: SocketChannel[FromSupervisor]

    def __init__(self, mark: int, pid: int, reusable: bool) -> None:
        self.mark = mark
        self.pid = pid
        self.reusable = reusable
        self.movable = False
        self.is_retiring = False
        self.key: AttemptKey | None = None


class SupervisorPool:
    """Calls `on_gone` for an attempt whose supervisor died, once all its processes are gone."""

    def __init__(
        self,
        context: RunnerContext,
        loop: Loop,
        on_report: Callable[[AttemptReport], object],
        on_gone: Callable[[AttemptKey], object],
    ) -> None:
        self._context = context
        self._loop = loop
        self._on_report = on_report
        self._on_gone = on_gone
        self._idle: list[SupervisorHandle] = []
        self.lock = FileIdentity(context.layout.lock)

    def take(self, order: StartAttempt) -> SupervisorHandle:
        """Reuse or fork a supervisor for the attempt. It waits for `start`. Raises OSError."""
        movable, reusable = order.launch.movable, not (order.launch.interactive or order.image)
        supervisor = self._take_idle(movable) if reusable else None
        supervisor = supervisor or self._fork(movable, reusable)
        supervisor.key = order.job, order.attempt
        return supervisor

    def start(self, supervisor: SupervisorHandle, order: StartAttempt) -> None:
        """Send the order. A guest needs the monitor slave's verdict first, so its link goes too."""
        if order.launch.guest and supervisor.movable:
            supervisor.channel.queue(frame(order))
            self._offer_slave(supervisor, uid_of(order.launch.pool_account))
        else:
            supervisor.channel.send(order)

    def _offer_slave(self, supervisor: SupervisorHandle, uid: int) -> None:
        offer = SlaveOffered(supervisor.pid)
        if link := owner.connect(self._context.pool_id, uid):
            with link:
                supervisor.channel.send_enclosing(offer, link)
        else:
            supervisor.channel.send(offer)

    def release(self, supervisor: SupervisorHandle) -> None:
        supervisor.key = None
        if supervisor.reusable and len(self._idle) < _MAX_IDLE:
            self._idle.append(supervisor)
        else:
            supervisor.channel.close()
            self._remove_socket(supervisor.mark)

    def find(self, mark: int, key: AttemptKey) -> SupervisorHandle | None:
        """Reconnect to an earlier runner's supervisor. If that is dead, `on_gone` is called."""
        link = unix_sockets.connect(self._context.layout.supervisor_socket(mark))
        if link is None:
            self._clean_up_after(mark, key)
            return None
        supervisor = SupervisorHandle(mark, peer_credentials(link).pid, reusable=False)
        supervisor.key = key
        self._attach(supervisor, link)
        return supervisor

    def remove_sockets_except(self, marks: set[int]) -> None:
        for name in os.listdir(self._context.layout.supervisors):
            with suppress(ValueError):
                if (mark := int(name.partition(".")[0], 16)) not in marks:
                    self._remove_socket(mark)

    def close_idle(self) -> None:
        for supervisor in list(self._idle):
            self._retire(supervisor)

    def _retire(self, supervisor: SupervisorHandle) -> None:
        supervisor.reusable = False
        if supervisor in self._idle:
            self._idle.remove(supervisor)
            self.release(supervisor)

    def _take_idle(self, movable: bool) -> SupervisorHandle | None:
        for supervisor in self._idle[::-1]:
            if supervisor.movable == movable:
                supervisor.channel.receive()  # it may have died in this very turn of the loop
                if supervisor.channel.is_open:
                    self._idle.remove(supervisor)
                    return supervisor
        return None

    def _fork(self, movable: bool, reusable: bool) -> SupervisorHandle:
        mark = 2**60 | int.from_bytes(os.urandom(7), "big")
        listener = unix_sockets.listen(self._context.layout.supervisor_socket(mark))
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                pid, unmovable = _fork_process(movable, self._context.layout.ssh_config)
                if pid == 0:
                    supervise(self._context, mark, (theirs, listener), unmovable)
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
            lambda message: self._on_message(supervisor, message),
            lambda: self._on_disconnect(supervisor),
        )

    def _on_message(self, supervisor: SupervisorHandle, message: FromSupervisor) -> None:
        if isinstance(message, SlaveWanted):
            self._offer_slave(supervisor, message.uid)
            return
        if isinstance(message, Retiring):
            supervisor.reusable, supervisor.is_retiring = False, True
            return
        if isinstance(message, AttemptEnded):
            supervisor.reusable &= message.outcome != "lost"  # it may have been told to end
            self.release(supervisor)
            if supervisor.is_retiring:
                self._report_after_exit(supervisor.pid, message, time.monotonic() + _EXIT_S)
                return
        self._on_report(message)

    def _report_after_exit(self, pid: int, end: AttemptEnded, deadline: float) -> None:
        """A blocked write is withdrawn only as its thread dies. No later attempt may meet it."""
        with suppress(OSError):
            if time.monotonic() < deadline and not ends_within(pid, 0):
                again = partial(self._report_after_exit, pid, end, deadline)
                self._loop.call_later(_SWEEP_AGAIN_S, again)
                return
        self._on_report(end)

    def _on_disconnect(self, supervisor: SupervisorHandle) -> None:
        if supervisor in self._idle:
            self._idle.remove(supervisor)
        if not self.lock.is_lost():  # or else a later runner has taken it over
            self._clean_up_after(supervisor.mark, supervisor.key)

    def _clean_up_after(self, mark: int, key: AttemptKey | None) -> None:
        if key and not kill_marked(mark):
            self._loop.call_later(_SWEEP_AGAIN_S, lambda: self._clean_up_after(mark, key))
            return
        self._remove_socket(mark)
        Cgroup(self._context.cgroup_parents, mark).remove()
        if key:
            self._on_gone(key)

    def _remove_socket(self, mark: int) -> None:
        layout = self._context.layout
        for path in (layout.supervisor_socket(mark), layout.access_socket(mark)):
            with suppress(OSError):
                os.unlink(path)


def _fork_process(movable: bool, ssh_config_folder: str) -> tuple[int, str]:
    """Fork, and return the pid and the reason why the child has no namespaces, if any."""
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
