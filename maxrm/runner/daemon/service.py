"""The runner: one for each user, host and pool. It holds the link, and forks supervisors."""

import gc
import os
import signal
import socket
import time
from contextlib import suppress

from maxrm.migrate.images.store import ImageStore
from maxrm.model.errors import InvalidInput, MaxrmError
from maxrm.runner import state_recovery
from maxrm.runner.channel import MessageChannel
from maxrm.runner.daemon import logins
from maxrm.runner.daemon.attempts import AttemptTable
from maxrm.runner.job_setup.cpu_claims import host_cpus
from maxrm.runner.layout import Layout
from maxrm.runner.streams.helpers import in_background
from maxrm.runner.streams.hub import ChannelHub
from maxrm.runner.supervision.slave_link import RunnerRegistration
from maxrm.runner.supervision.supervisor import RunnerContext
from maxrm.system.linux import cgroups, libc, process_control, systemd
from maxrm.system.linux.files import remove_folder
from maxrm.system.linux.tmpfiles import protect_from_tmpfiles
from maxrm.wire import stored
from maxrm.wire.messages import link, orders
from maxrm.wire.transport.frames import frame
from maxrm.wire.transport.loop import Loop, Timer, boot_clock

_IDLE_S = 60.0
_LONGEST_ROSTER_S = 30.0
_RECOVERY_S = 1.0  # for supervisors to report, before the first Roster is sent
_FOLDER_CHECK_S = 1.0
_STOPPING_S = 15.0
_BATCH_S = 0.02  # a start is reported this late, to share a commit with a short job's end


class Runner:
    def __init__(self, pool_id: str, layout: Layout, listener: socket.socket) -> None:
        """Raises NewerFormat if a later release has left records here."""
        self._layout, self._pool_id = layout, pool_id
        self._listener = listener
        self._loop = Loop()
        self._idle_s = float(os.environ.get("MAXRM_RUNNER_IDLE_S", _IDLE_S))
        self._link: MessageChannel[link.ToRunner] | None = None
        self._login: socket.socket | None = None
        self._stop_callers: list[socket.socket] = []
        self._stop_by = 0.0
        self._done = False
        self._urgent = False  # whether what is queued on the link goes out in this turn
        self._flush_timer: Timer | None = None
        self._awaited: set[orders.AttemptKey] = set()  # their start is reported at once
        self._busy_at = self._roster_at = time.monotonic()
        self._roster_every_s = _LONGEST_ROSTER_S
        self._roster_timer = self._loop.call_later(_LONGEST_ROSTER_S, self._send_roster)
        self._epoch = self._load_epoch()
        self._renewal = (0, 0)
        self._images = ImageStore(layout.images)
        self._slave = RunnerRegistration(self._loop, pool_id)
        scope = systemd.move_to_scope(os.getpid(), f"{pool_id}-runner", layout.users_folder)
        parents = cgroups.take_over(scope) if scope else cgroups.find_parents()
        self._attempts = AttemptTable(
            RunnerContext(pool_id, layout, parents), self._loop, self._send
        )
        self._hub = ChannelHub(self._loop, self._send, layout, self._attempts.access_socket)
        self._attempts.recover()

    def run(self) -> None:
        loop = self._loop
        protect_from_tmpfiles(self._layout.state)
        libc.name_process(b"maxrm-runner")
        libc.adopt_orphans()
        host_cpus()  # read once here, so that no supervisor has to
        children = process_control.signal_pipe(signal.SIGCHLD)
        loop.add_reader(children, lambda: _reap(children))
        with suppress(OSError, MaxrmError):
            self._images.sweep()
        deadline = time.monotonic() + _RECOVERY_S
        while self._attempts.awaiting_status and time.monotonic() < deadline:
            loop.run_once(deadline - time.monotonic())
        loop.add_reader(self._listener.fileno(), self._on_login)
        self._check_idle()
        self._check_folder()
        gc.freeze()
        while not self._done:
            loop.run_once()
            if self._urgent:
                self._flush()
            if self._stop_callers and (not self._attempts.live or time.monotonic() > self._stop_by):
                self._finish_stop()

    def _send(self, message: link.FromRunner) -> None:
        self._busy_at = time.monotonic() if _is_work(message) else self._busy_at
        if self._link:
            self._link.queue(frame(message))
        if not self._can_delay(message):
            self._urgent = True
        elif not self._flush_timer:
            self._flush_timer = self._loop.call_later(_BATCH_S, self._flush)

    def _can_delay(self, message: link.FromRunner) -> bool:
        if not isinstance(message, orders.AttemptStarted):
            return False
        return (message.job, message.attempt) not in self._awaited

    def _flush(self) -> None:
        if self._flush_timer:
            self._flush_timer.cancel()
        self._urgent, self._flush_timer = False, None
        if self._link:
            self._link.flush()

    def _on_login(self) -> None:
        if (call := logins.accept_login(self._listener)) is None:
            return
        caller, fds = call
        self._busy_at = time.monotonic()
        if fds is None:
            self._stop(caller)
            return
        self._drop_link()
        self._login = caller
        self._loop.add_reader(caller.fileno(), self._drop_link)
        self._link = MessageChannel(
            self._loop, fds, link.ToRunner, self._on_message, self._drop_link
        )
        self._link.queue(link.GREETING)
        self._send_roster()

    def _drop_link(self) -> None:
        if self._link and self._login:
            if self._link.problem:
                self._send(link.Goodbye(f"{self._link.problem}; install one release everywhere"))
            self._link.close()
            self._loop.remove_reader(self._login.fileno())
            self._login.close()
            self._link = self._login = None
            self._hub.reset()

    def _on_message(self, message: link.ToRunner) -> None:
        if isinstance(message, link.Ordered):
            if message.epoch > self._epoch:
                self._epoch = message.epoch
                with suppress(OSError):
                    stored.save(self._layout.epoch, self._epoch, sync=False)
            if message.epoch == self._epoch:
                self._on_order(message.order)
        elif isinstance(message, link.Ping):
            self._send(link.Pong())
        elif isinstance(message, link.Recount):
            self._busy_at = time.monotonic()
            self._send_roster()
        else:
            self._hub.handle(message)

    def _on_order(self, order: orders.Order) -> None:
        if isinstance(order, orders.StartAttempt):
            if not self._stop_callers:
                if order.launch.interactive or order.image:
                    self._awaited.add((order.job, order.attempt))
                self._attempts.start(order)
                self._slave.ensure(order.launch.pool_account)
                self._set_roster_period(order.lease_s)
        elif isinstance(order, orders.ForgetAttempt):
            self._awaited.discard((order.job, order.attempt))
            self._attempts.forget((order.job, order.attempt))
        elif isinstance(order, orders.Renew):
            self._renewal = order.serial
            self._attempts.renew(order)
            self._set_roster_period(order.lease_s)
        elif isinstance(order, orders.RunHook):
            from maxrm.runner.daemon import hooks

            self._busy_at = time.monotonic()
            if ended := hooks.advance(order, self._layout.hooks):
                self._send(ended)
        elif isinstance(order, orders.DropImages):
            for image_id in order.ids:
                with suppress(OSError, MaxrmError):
                    self._images.withdraw(image_id)
            with suppress(OSError):  # freeing their blocks would hold up a restore or a start
                in_background(self._images.sweep)
        else:
            self._attempts.forward(order)

    def _set_roster_period(self, lease_s: float) -> None:
        every_s = min(max(lease_s / 4, 0.05), _LONGEST_ROSTER_S)
        if every_s != self._roster_every_s:
            self._roster_every_s = every_s
            self._plan_roster()

    def _plan_roster(self) -> None:
        self._roster_timer.cancel()
        delay_s = self._roster_at + self._roster_every_s - time.monotonic()
        self._roster_timer = self._loop.call_later(delay_s, self._send_roster)

    def _send_roster(self) -> None:
        self._roster_at = time.monotonic()
        self._plan_roster()
        if self._link:
            live, ended = self._attempts.live.values(), self._attempts.ended.values()
            images = tuple(self._images.list())
            self._send(
                orders.Roster(boot_clock(), tuple(live), tuple(ended), images, self._renewal)
            )

    def _check_idle(self) -> None:
        now = time.monotonic()
        if self._attempts.live or self._hub.busy:
            self._busy_at = now
        elif now - self._busy_at >= self._idle_s and not (self._link and self._attempts.ended):
            self._exit()
        self._loop.call_later(min(self._idle_s / 4, 5.0), self._check_idle)

    def _check_folder(self) -> None:
        """Exit if the runner's files are gone, since no login can find it any more."""
        if self._attempts.supervisors.lock.is_lost() or not os.path.exists(self._layout.socket):
            with suppress(OSError, MaxrmError):
                if self._attempts.ended:
                    state_recovery.recreate_folders(self._pool_id, self._layout)
                    self._attempts.record_ends_again()
            self._exit()
        self._loop.call_later(_FOLDER_CHECK_S, self._check_folder)

    def _stop(self, caller: socket.socket) -> None:
        self._stop_callers.append(caller)
        self._stop_by = time.monotonic() + _STOPPING_S
        self._loop.call_later(_STOPPING_S + 0.1, lambda: None)
        for key in list(self._attempts.live):
            self._attempts.forward(orders.StopAttempt(*key, "cancelled"))

    def _finish_stop(self) -> None:
        self._exit()
        if survivors := sorted(job for job, _ in self._attempts.live):
            problem = f"job {', '.join(survivors)} cannot be killed; it may be stuck on a disk"
            logins.send_problem(self._stop_callers, problem)
            return
        remove_folder(self._layout.root)

    def _exit(self) -> None:
        self._done = True
        self._send(link.Goodbye())
        self._drop_link()
        self._attempts.supervisors.close_idle()
        self._attempts.tmpdirs.remove_all()
        if not self._attempts.live:
            systemd.end_lingering(self._layout.users_folder)

    def _load_epoch(self) -> int:
        try:
            return stored.load(self._layout.epoch, int)
        except (OSError, InvalidInput):
            return 0


def _is_work(message: link.FromRunner) -> bool:
    return not isinstance(message, orders.Roster | link.Pong)


def _reap(signals: int) -> None:
    with suppress(BlockingIOError):
        os.read(signals, 4096)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
