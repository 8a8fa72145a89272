"""Starts a job's program, or a command of `exec`, with the job's variables, CPUs and limits."""

import fcntl
import os
import termios
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from maxrm.runner.job_setup import priority
from maxrm.runner.job_setup.affinity import Affinity
from maxrm.runner.job_setup.program import Program
from maxrm.runner.job_setup.ulimits import Ulimits
from maxrm.sandbox.environment import MOVABLE_DEFAULTS
from maxrm.system.linux import libc, step_records
from maxrm.wire.messages.orders import Launch

if TYPE_CHECKING:
    from maxrm.runner.streams.interactive import InteractiveStreams


class Spawner:
    def __init__(
        self, launch: Launch, tmpdir: str, affinity: Affinity, ulimits: Ulimits, *, movable: bool
    ) -> None:
        self._launch, self._tmpdir, self._movable = launch, tmpdir, movable
        self._affinity, self._ulimits = affinity, ulimits
        self._serves = launch.interactive.serves if launch.interactive else ""

    def start_job(
        self,
        program: Program,
        stdio: tuple[int, int, int],
        streams: "InteractiveStreams | None",
        *,
        idle: bool,
    ) -> int:
        """Returns its pid. Raises CannotStart."""
        self._set_variables(program, has_started=False)
        self._affinity.claim()
        return self._start(program, stdio, streams, {}, idle)

    def start_command(
        self,
        command: Sequence[str],
        folder: str,
        script_folder: str,
        streams: "InteractiveStreams",
        variables: dict[str, str],
        *,
        idle: bool,
    ) -> int:
        """The same for a command of `exec`. Call it in a child of the supervisor."""
        own = self._launch
        path = {"PATH": variables["PATH"]} if "PATH" in variables else {}  # it is looked up there
        launch = replace(own, command=tuple(command), script=None, folder=folder or own.folder)
        program = Program(replace(launch, variables=own.variables | path), script_folder)
        self._set_variables(program, has_started=True)
        if self._movable and os.geteuid():
            # Yama lets a debugger trace only its own descendants, unless it has this capability.
            # That holds only within the job's namespace.
            libc.keep_capabilities_across_exec(1 << libc.CAP_SYS_PTRACE)
        return self._start(program, streams.fds, streams, variables, idle)

    def _set_variables(self, program: Program, *, has_started: bool) -> None:
        program.use_tmpdir(self._tmpdir, self._movable)
        if self._launch.hosts or self._launch.dialect == "slurm":
            program.add_defaults(
                {b"MAXRM_STEPS": os.fsencode(f"{self._tmpdir}/{step_records.FOLDER}")}
            )
        if self._movable:
            program.add_defaults(MOVABLE_DEFAULTS)
        if self._serves:
            program.add_server(self._serves, self._tmpdir, is_running=has_started)

    def _start(
        self,
        program: Program,
        stdio: tuple[int, int, int],
        streams: "InteractiveStreams | None",
        variables: dict[str, str],
        idle: bool,
    ) -> int:
        variables = (streams.variables if streams else {}) | variables
        before_exec = partial(self._before_exec, streams.tty if streams else None)
        needs_fork = streams or self._ulimits.need_fork

        def start() -> int:
            with self._ulimits.inherited(), self._affinity.inherited():
                return program.start(stdio, variables, before_exec if needs_fork else None)

        if not self._launch.guest:
            return start()
        with priority.oom_first_children():
            return priority.at_idle_priority(start) if idle else start()

    def _before_exec(self, terminal: int | None) -> None:
        """Runs in the new process, between fork and exec."""
        if terminal is not None:
            with suppress(OSError):
                fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        self._ulimits.apply()
