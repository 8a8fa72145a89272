"""The supervisor's process. It outlives its runner, and listens for the next one.

After a batch job it waits for another, which saves a fork and new namespaces for each job.
"""

import gc
import os
import signal
import socket
import traceback
from contextlib import ExitStack, suppress
from functools import partial
from typing import NoReturn

from msgspec import Struct

from maxrm.model.errors import MaxrmError
from maxrm.runner import records, state_recovery, unix_sockets
from maxrm.runner.channel import SocketChannel
from maxrm.runner.layout import Layout
from maxrm.runner.messages import FromSupervisor, Retiring, SlaveOffered, SlaveWanted, ToSupervisor
from maxrm.runner.process_tree import ProcessTree
from maxrm.runner.supervision.attempt import SupervisedAttempt
from maxrm.runner.supervision.attempt_policy import TERMINATED
from maxrm.runner.supervision.job import SupervisorContext
from maxrm.runner.supervision.watchdog import Watchdog
from maxrm.sandbox import apparmor
from maxrm.system.linux import libc, process_control
from maxrm.system.linux.cgroups import Cgroup, CgroupParents
from maxrm.system.linux.tmpfiles import protect_from_tmpfiles
from maxrm.wire.messages.link import AccessService
from maxrm.wire.messages.orders import AttemptEnded, StartAttempt
from maxrm.wire.transport.codec import Malformed, decode
from maxrm.wire.transport.loop import Loop

_FILES_CHECK_S = 1.0


class RunnerContext(Struct, frozen=True):
    """What a runner and all its supervisors share."""

    pool_id: str
    layout: Layout
    cgroup_parents: CgroupParents


def supervise(
    context: RunnerContext,
    mark: int,
    sockets: tuple[socket.socket, socket.socket],
    unmovable: str,
) -> NoReturn:
    """Turn a process just forked from the runner into a supervisor.

    `sockets` are its link to the runner and its listener. `mark` is the number that names it
    in records. `unmovable` says why it has no namespaces, and is empty if it has them.
    """
    status = 1
    try:
        gc.freeze()  # the runner's objects must not be collected: their descriptors are gone
        signal.set_wakeup_fd(-1)
        process_control.close_all_but(each.fileno() for each in sockets)
        os.setsid()
        apparmor.leave_profile()
        sockets[1].listen()  # again, so that a later runner's peer credentials name this process
        libc.name_process(state_recovery.SUPERVISOR_NAME.encode())
        libc.adopt_orphans()
        if unmovable:
            process_control.mark_descendants(mark)
        protect_from_tmpfiles(context.layout.state)
        _SupervisorProcess(context, mark, *sockets, unmovable).run()
        status = 0
    except BaseException:
        traceback.print_exc()
        ProcessTree().kill()
    finally:
        os._exit(status)


class _SupervisorProcess:
    def __init__(
        self,
        context: RunnerContext,
        mark: int,
        link: socket.socket,
        listener: socket.socket,
        unmovable: str,
    ) -> None:
        self._loop = Loop()
        self._listener = listener
        self._attempt: SupervisedAttempt | None = None
        self._told_to_end = self._is_retiring = False
        self._mark = mark
        self._channel = self._open(link)
        self._context = SupervisorContext(
            pool_id=context.pool_id,
            layout=context.layout,
            loop=self._loop,
            cgroup=Cgroup(context.cgroup_parents, mark),
            kill_on_exit=process_control.KillOnExit(),
            unmovable=unmovable,
            ask_for_slave=None if unmovable else self._ask_for_slave,
            watchdog=Watchdog(),
            take_orders=self._take_orders,
            is_terminated=lambda: self._told_to_end,
            retire=self._retire,
        )
        self._signals = process_control.signal_pipe(signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP)
        signal.signal(signal.SIGTERM, self._on_sigterm)
        self._loop.add_reader(self._signals, self._on_signals)
        self._loop.add_reader(listener.fileno(), self._on_new_runner)
        self._access: socket.socket | None = None
        self._listen_for_access()
        self._loop.call_later(_FILES_CHECK_S, self._check_files)

    def run(self) -> None:
        while self._attempt or (self._channel.is_open and not self._told_to_end):
            self._loop.run_once()

    def _open(self, link: socket.socket) -> SocketChannel[ToSupervisor]:
        return SocketChannel(self._loop, link, ToSupervisor, self._on_message, lambda: None)

    def _on_message(self, message: ToSupervisor) -> None:
        if isinstance(message, StartAttempt):
            self._attempt = SupervisedAttempt(message, self._context, self._report)
            self._attempt.begin()
        elif isinstance(message, SlaveOffered):
            link = self._channel.take_enclosure()
            if self._attempt:
                self._attempt.slave.offer(link, message.pid)
        elif self._attempt:
            self._attempt.on_order(message)

    def _on_sigterm(self, *_: object) -> None:
        self._told_to_end = True  # known at once, even while a dump blocks the loop

    def _on_signals(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._signals, 4096)
        if self._attempt and self._told_to_end:
            self._attempt.end(TERMINATED)
        elif self._attempt:
            self._attempt.review()

    def _on_new_runner(self) -> None:
        try:
            link, _ = self._listener.accept()
        except OSError:
            return
        while self._channel.receive():  # the previous runner's last orders
            pass
        self._channel.close()
        if self._attempt is None:
            link.close()
            return
        self._channel = self._open(link)
        self._channel.send(self._attempt.reports.status())

    def _listen_for_access(self) -> None:
        with suppress(OSError):  # the job runs all the same
            listener = unix_sockets.listen(self._context.layout.access_socket(self._mark))
            if self._access:
                self._loop.remove_reader(self._access.fileno())
                self._access.close()
            self._access = listener
            self._loop.add_reader(listener.fileno(), partial(self._on_access, listener))

    def _on_access(self, listener: socket.socket) -> None:
        """The runner sends the service first, and all that follows is the client's."""
        with suppress(OSError, Malformed), ExitStack() as unless_served:
            end = unless_served.enter_context(listener.accept()[0])
            size = int.from_bytes(end.recv(4, socket.MSG_WAITALL), "big")
            service: AccessService = decode(end.recv(size, socket.MSG_WAITALL), AccessService)
            if self._attempt:
                self._attempt.serve(service, end)
                unless_served.pop_all()

    def _take_orders(self) -> None:
        self._on_new_runner()
        self._restore_lost_files()
        while self._channel.receive():
            pass

    def _retire(self) -> None:
        self._is_retiring = True
        self._report(Retiring())

    def _check_files(self) -> None:
        self._restore_lost_files()
        self._loop.call_later(_FILES_CHECK_S, self._check_files)

    def _restore_lost_files(self) -> None:
        """Recreate the socket and the record by which a runner finds this attempt, if deleted."""
        if not self._attempt:
            return
        order, files = self._attempt.order, self._context.layout
        socket_path, key = files.supervisor_socket(self._mark), (order.job, order.attempt)
        if os.path.exists(socket_path) and os.path.exists(files.record(*key)):
            return
        with suppress(OSError, MaxrmError):
            state_recovery.recreate_folders(self._context.pool_id, files)
            os.makedirs(files.tmpdir(order.job), 0o700, exist_ok=True)
            if not os.path.exists(socket_path):
                listener = unix_sockets.listen(socket_path)
                self._loop.remove_reader(self._listener.fileno())
                self._listener.close()
                self._listener = listener
                self._loop.add_reader(listener.fileno(), self._on_new_runner)
                self._listen_for_access()
            records.begin(files, key, self._mark, sync=not order.launch.restart)

    def _report(self, report: FromSupervisor) -> None:
        if isinstance(report, AttemptEnded) and self._attempt:
            self._restore_lost_files()
            records.finish(
                self._context.layout, report, sync=not self._attempt.order.launch.restart
            )
            self._attempt = None
        if self._channel.is_open:
            self._channel.send(report)
        if isinstance(report, AttemptEnded) and self._is_retiring:
            self._channel.close()
            os._exit(0)

    def _ask_for_slave(self, uid: int) -> bool:
        self._report(SlaveWanted(uid))
        return self._channel.is_open
