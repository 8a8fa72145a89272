"""The commands of `maxrm exec`, which run beside a job with its surroundings and its limits.

They are no part of the job: no image holds them, and they are ended before it moves. The ranks of
a step are the exception, in a job that cannot move. Each command has a first process that only
waits for it, adopts its orphans, and kills them at its end.
"""

import gc
import os
import signal
import time
import traceback
from contextlib import suppress
from functools import partial
from typing import NoReturn

from maxrm.runner.job_setup.program import CannotStart
from maxrm.runner.process_tree import ProcessTree
from maxrm.runner.streams.interactive import InteractiveStreams
from maxrm.runner.supervision.job import SupervisedJob
from maxrm.system.linux import libc
from maxrm.system.linux.process_control import close_all_but, ends_within, send_signal
from maxrm.system.signals import shell_status
from maxrm.wire.messages.link import Exec
from maxrm.wire.transport.loop import Loop

_EXIT_S = 2.0  # for a debugger to take its breakpoints out of the job
_FAILED = 125


class Commands:
    def __init__(self, loop: Loop, job: SupervisedJob) -> None:
        self._loop, self._job = loop, job
        self.streams: dict[str, InteractiveStreams] = {}  # by id, until the client has the status
        self._running: dict[int, str] = {}  # the id, by the pid of the first process

    def __bool__(self) -> bool:
        return bool(self._running)

    def start(self, request: Exec, refusal: str) -> None:
        """Make the command's `streams`. With a `refusal`, those only tell the client of that."""
        id, pid = request.id, 0
        streams = self.streams[id] = InteractiveStreams(
            self._loop,
            request.interactive,
            None,
            lambda number: self._signal(pid, number),
            lambda: self._end([pid], "its client is gone"),
            # The client of a step is in the job, and is frozen with it.
            clock=(lambda: self._job.ran_s) if request.is_step else time.monotonic,
        )
        try:
            if not refusal and (pid := os.fork()) == 0:
                self._run(request, streams)
        except OSError as error:
            refusal = f"cannot start a process: {error.strerror}"
        if refusal:
            self._finish(id, None, refusal)
        else:
            self._running[pid], self._job.tree.commands[pid] = id, None
            if request.is_step and not self._job.is_movable:
                self._job.tree.steps.add(pid)

    def collect(self) -> None:
        """Report the commands that have ended. Call it after the tree has reaped."""
        for pid, status in list(self._job.tree.commands.items()):
            if status is not None:
                del self._job.tree.commands[pid]
                self._job.tree.steps.discard(pid)
                if id := self._running.pop(pid, None):
                    self._finish(id, shell_status(os.waitstatus_to_exitcode(status)), "")

    def end_all(self, problem: str) -> None:
        """Steps are left, since they end with the job's other processes."""
        self._end(list(self._running.keys() - self._job.tree.steps), problem)

    def _end(self, firsts: list[int], problem: str) -> None:
        """Hang up on them, and kill what is left after a short wait."""
        tree = self._job.tree
        if not (firsts := [pid for pid in firsts if pid in self._running]):
            return
        self._job.command_freezer.thaw()
        for process in tree.command_members(firsts):
            for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGCONT):
                send_signal(process.pid, number)
        deadline = time.monotonic() + _EXIT_S
        for pid in firsts:
            if not ends_within(pid, max(deadline - time.monotonic(), 0)):
                for process in tree.command_members([pid])[1:]:
                    send_signal(process.pid, signal.SIGKILL)
                ends_within(pid, _EXIT_S)
            self._finish(self._running.pop(pid), None, problem)

    def _finish(self, id: str, status: int | None, problem: str) -> None:
        self.streams[id].finish(not problem, partial(self.streams.pop, id), status, problem)

    def _signal(self, first: int, number: int) -> None:
        for process in self._job.tree.command_members([first]):
            if process.parent == first:
                send_signal(-process.session, number)

    def _run(self, request: Exec, streams: InteractiveStreams) -> NoReturn:
        """This is the command's first process, just forked from the supervisor."""
        status, tree = _FAILED, ProcessTree()
        try:
            gc.freeze()  # collecting the supervisor's objects would close reused descriptors
            signal.set_wakeup_fd(-1)
            close_all_but({*streams.fds, streams.tty or 0})
            libc.adopt_orphans()
            variables = {"TERM": request.term} if request.term and request.interactive.pty else {}
            tree.leader = self._job.spawn_beside(
                request.command, request.folder, streams, request.variables | variables
            )
            while (ended := os.wait())[0] != tree.leader:
                pass
            status = shell_status(os.waitstatus_to_exitcode(ended[1]))
            while not tree.reap():
                tree.kill()
                time.sleep(0.005)
        except CannotStart as refusal:
            with suppress(OSError):
                os.write(streams.fds[2], f"maxrm: {refusal}\n".encode(errors="replace"))
            status = refusal.exit_code or _FAILED
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
