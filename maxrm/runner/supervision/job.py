"""What a supervisor does to its job: it starts or restores, freezes, measures and saves it."""

import os
import resource
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from maxrm.model.jobs import Outcome
from maxrm.model.tasks.expansion import default_log
from maxrm.runner.job_setup import priority
from maxrm.runner.job_setup.affinity import Affinity
from maxrm.runner.job_setup.cgroup_limits import CgroupLimits
from maxrm.runner.job_setup.program import CannotStart, Program
from maxrm.runner.job_setup.ulimits import Ulimits
from maxrm.runner.layout import Layout
from maxrm.runner.process_tree import ProcessTree
from maxrm.runner.supervision.attempt_policy import LEASE_EXPIRED, CheckpointFailure
from maxrm.runner.supervision.leftovers import Leftovers
from maxrm.runner.supervision.load_meter import LoadMeter
from maxrm.runner.supervision.logs import Logs
from maxrm.runner.supervision.spawner import Spawner
from maxrm.runner.supervision.watchdog import Watchdog
from maxrm.sandbox.freezer import Freezer
from maxrm.system.linux import proc, process_control, step_records
from maxrm.system.linux.cgroups import Cgroup
from maxrm.system.linux.memory_use import (
    memory_files_mib,
    proportional_memory_mib,
    used_and_mapped_mib,
)
from maxrm.system.linux.process_control import send_signal
from maxrm.wire.messages.orders import Image, Mobility, StartAttempt
from maxrm.wire.transport.loop import Callback, Loop

if TYPE_CHECKING:
    from maxrm.runner.streams.interactive import InteractiveStreams
    from maxrm.runner.streams.scratch import JobStaging
    from maxrm.runner.supervision.checkpoints import Checkpoints

_SETTLING_S = 0.05  # a process that takes longer to stop is handled at the next sample


class SupervisorContext(Struct, frozen=True, kw_only=True):
    """What a supervisor offers each attempt that it runs."""

    pool_id: str
    layout: Layout
    loop: Loop
    cgroup: Cgroup
    kill_on_exit: process_control.KillOnExit
    unmovable: str  # why nothing can be checkpointed here; empty inside namespaces
    ask_for_slave: Callable[[int], bool] | None
    watchdog: Watchdog
    take_orders: Callback  # handles waiting orders while the loop is blocked
    is_terminated: Callable[[], bool]  # whether the supervisor has got SIGTERM
    retire: Callback  # ends the supervisor once the attempt has reported its end


class SupervisedJob:
    """Carries out actions on the job. `SupervisedAttempt` decides when."""

    def __init__(
        self,
        order: StartAttempt,
        context: SupervisorContext,
        on_abandoned: Callback,
        on_clients_changed: Callback,
        is_current: Callable[[], bool],
    ) -> None:
        """`is_current` is false whenever another attempt of the job may be running."""
        self._is_current = is_current
        self.tree = ProcessTree()
        self.leftovers = Leftovers()
        self.end_notice = ""  # what its user should know of its end
        self._freezer = Freezer(self.tree.members)
        self.command_freezer = Freezer(self.tree.command_members)
        self.meter = LoadMeter()
        self.running = False
        self.cpu_s = 0.0
        self.memory_mib = 0.0
        self._peak_mib = 0.0
        self._mapped_mib = 0.0  # the most that one process was seen to hold of mapped files
        self._ran_s = 0.0
        self._running_since = 0.0
        self._order, self._launch, self._context = order, order.launch, context
        self._on_abandoned, self._on_clients_changed = on_abandoned, on_clients_changed
        self._idle = self._launch.guest and not self._launch.interactive
        self._affinity = Affinity(self.tree, None if order.launch.all_cpus else order.launch.cpus)
        self._ulimits = Ulimits(order.launch.ulimits)
        self.limits = CgroupLimits(context.cgroup, order.launch, self.tree)
        self._program: Program | None = None
        self._stdio: tuple[int, int, int] | None = None
        self._autogroups = priority.Autogroups()
        self._autogroups_pending = False
        self._logs: Logs | None = None
        self._streams: InteractiveStreams | None = None
        self._checkpoints: Checkpoints | None = None
        self._staging: JobStaging | None = None
        self._after_streams: Callback | None = None

    @property
    def started(self) -> bool:
        return bool(self.tree.leader)

    @property
    def is_movable(self) -> bool:
        return self._checkpoints is not None

    @property
    def ran_s(self) -> float:
        return self._ran_s + (time.monotonic() - self._running_since if self.running else 0.0)

    @property
    def peak_memory_mib(self) -> float:
        # The kernel's figure for a child starts at the size of the process that forked it.
        own_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        reaped_mib = self.tree.reaped_peak_mib
        used_mib = reaped_mib - self._mapped_mib  # that figure includes the pages of mapped files
        return max(self._peak_mib, used_mib if reaped_mib > own_mib + 1 else 0.0)

    @property
    def logs(self) -> Logs | None:
        return self._logs

    @property
    def streams(self) -> "InteractiveStreams | None":
        return self._streams

    @property
    def mobility(self) -> Mobility | None:
        return self._checkpoints.mobility if self._checkpoints else None

    @property
    def remarks(self) -> tuple[str, ...]:
        return self._checkpoints.remarks if self._checkpoints else ()

    @property
    def lacking_features(self) -> str:
        return self._checkpoints.lacking_features if self._checkpoints else ""

    @property
    def priority_pending(self) -> bool:
        """Whether the kernel has put off lowering a priority. `sample` then tries again."""
        return self._autogroups_pending

    def paths(self) -> list[str]:
        """Files and folders that the job uses, as far as that can be told without touching one."""
        launch = self._launch
        search = dict(x.partition(b"=")[::2] for x in launch.environment.split(b"\0")).get(b"PATH")
        paths = [launch.folder, launch.output, launch.error, launch.input, launch.script_path]
        if not self.started:
            paths += [launch.command[0], *os.fsdecode(search or b"").split(":")]
        for process in self.tree.members():
            with suppress(OSError):
                paths += (descriptor.target for descriptor in proc.descriptors(process.pid))
                paths += (os.readlink(f"/proc/{process.pid}/{name}") for name in ("cwd", "exe"))
        return list(dict.fromkeys(path for path in paths if path and path.startswith("/")))

    def stage_in(self, on_ready: Callable[[str], object]) -> None:
        """Move the job into a scratch folder. `on_ready` takes the problem, if there was one."""
        from maxrm.runner.streams.scratch import JobStaging

        self._staging = JobStaging(self._context.loop, self._order, self._context.layout.state)
        self._launch = self._staging.launch
        self._staging.prepare(on_ready)

    @property
    def prepared(self) -> bool:
        return self._stdio is not None

    def prepare(self) -> None:
        """Do everything for a start except running the program. Raises CannotStart."""
        launch, context, image = self._launch, self._context, self._order.image
        if image and context.unmovable:
            raise CannotStart(context.unmovable, outcome="restore_failed", kind="host_unfit")
        self._program = Program(launch, context.layout.script_folder(self._order.job))
        stdio = self._stdio = self._open_streams()
        self.leftovers.note_input(stdio[0])
        if not context.unmovable:
            from maxrm.runner.supervision.checkpoints import Checkpoints

            self._checkpoints = Checkpoints(
                self._order, context.layout, stdio, self._logs, self._streams, self._freezer
            )

    def start(self) -> None:
        """A fresh job is left running and a restored one frozen. Raises CannotStart."""
        if not self.prepared:
            self.prepare()
        assert self._program and self._stdio
        context, image = self._context, self._order.image
        if not self._is_current():
            raise CannotStart(LEASE_EXPIRED, outcome="lost")
        if image and self._checkpoints:
            with self._ulimits.for_criu():
                self.tree.leader = self._checkpoints.restore(image)
            self._set_up_restored()
        else:
            self.tree.leader = self._spawner().start_job(
                self._program, self._stdio, self._streams, idle=self._idle
            )
            self.running, self._running_since = True, time.monotonic()
        self.meter.begin(time.monotonic(), 0.0)
        context.kill_on_exit.set_group(self.tree.leader)
        if self._idle:
            self._autogroups_pending = not self._autogroups.lower(
                self.tree.leader, self.tree.leader
            )
        if self._logs:
            self._logs.follow()

    def spawn_beside(
        self,
        command: Sequence[str],
        folder: str,
        streams: "InteractiveStreams",
        variables: dict[str, str],
    ) -> int:
        """Start a command of `exec`, from a child of the supervisor. Raises CannotStart."""
        self._context.cgroup.add_process(os.getpid())
        if self._checkpoints:
            self._checkpoints.share_clocks(self.tree.leader)
        variables = (self._streams.variables if self._streams else {}) | variables
        scripts = self._context.layout.script_folder(self._order.job)
        return self._spawner().start_command(
            command, folder, scripts, streams, variables, idle=self._idle
        )

    def signal_script_or_steps(self, number: int, *, to_steps: bool) -> None:
        """Signal its first process, or else the steps that are running, which pass that on."""
        pids = {self.tree.leader}
        if to_steps:
            steps = step_records.running(
                f"{self._context.layout.tmpdir(self._order.job)}/{step_records.FOLDER}"
            )
            pids = {process.pid for process in self.tree.members()} & steps.keys()
        for pid in pids:
            send_signal(pid, number)

    def join_cgroup(self) -> None:
        self.limits.join(idle=self._idle)

    def freeze(self, *, for_dump: bool = False) -> None:
        if self.running:
            self.limits.throttle(None)  # a process must run in order to stop, or to be dumped
            if self.tree.commands:
                self.command_freezer.stop()
            self._stop(parents_first=for_dump)
            self.stop_clock()
            with self._on_any_cpu():
                self._freezer.settle(_SETTLING_S)
                if self.command_freezer.pause:
                    self.command_freezer.settle(_SETTLING_S)

    def thaw(self) -> None:
        if not self.running:
            self._affinity.claim()
            self._freezer.thaw()
            self.command_freezer.thaw()
            self.running, self._running_since = True, time.monotonic()

    def stop_clock(self) -> None:
        self._ran_s, self.running = self.ran_s, False
        self._affinity.release()

    def kill(self) -> None:
        if self._idle:
            self._affinity.lift(self.tree.members())
        self._context.cgroup.kill()
        self.tree.kill()

    def kill_leftovers(self, *, keep_filters: bool) -> None:
        """Kill what the job's first process left running, and note it in `leftovers`."""
        members = self.tree.members()
        to_kill = self.leftovers.without_filters(members) if keep_filters else members
        self.leftovers.note_killed(to_kill)
        if len(to_kill) == len(members):
            self.kill()
        else:
            for process in to_kill:
                send_signal(process.pid, signal.SIGKILL)

    def lower_priority(self) -> None:
        """Drop to idle priority. Without root there is no way back up."""
        if not self._idle:
            self._idle = True
            members = self.tree.members() + self.tree.command_members()
            priority.make_all_idle(members)
            self._autogroups_pending = not self._autogroups.lower_all(members)
            self.join_cgroup()
            priority.make_all_idle(self.tree.members())  # those forked meanwhile

    def sample(self) -> None:
        members = self.tree.members()
        self.cpu_s = max(self.cpu_s, self.tree.reaped_cpu_s + sum(p.cpu_s for p in members))
        sizes = [used_and_mapped_mib(process) for process in members]
        self.memory_mib = sum(used for used, _ in sizes)
        self._mapped_mib = max([self._mapped_mib, *(mapped for _, mapped in sizes)])
        limit_mib = self._launch.memory_mib
        if limit_mib is not None:
            held_mib = memory_files_mib(members)
            if self.memory_mib > limit_mib or held_mib >= 1:
                self.memory_mib = proportional_memory_mib(members, held_mib)
        if self._checkpoints:
            self.memory_mib = max(self.memory_mib - self._checkpoints.copied_mib, 0.0)
        self._peak_mib = max(self._peak_mib, self.memory_mib)
        self.meter.note(time.monotonic(), self.cpu_s, self.memory_mib)
        if self._idle:
            everyone = members + self.tree.command_members()
            self._autogroups_pending = not self._autogroups.lower_all(everyone)
        self._affinity.review(members, self.cpu_s, self._idle)
        if self.running:
            self._freezer.observe(members)
            if self._checkpoints and not self.tree.commands:  # a debugger would pass for a blocker
                self._checkpoints.check_mobility_if_due(members)
        else:
            self._stop()  # in case somebody has sent it SIGCONT
            self._freezer.settle(0)

    def checkpoint(self, sync: bool, may_run: bool) -> Image | CheckpointFailure:
        """An image of the job, or why there can be none. A movable job is left frozen.

        With `may_run`, it may run for some moments first, to get past a state that cannot be saved.
        """
        if self._checkpoints is None:
            return CheckpointFailure(self._context.unmovable or "it has not started")
        self.freeze(for_dump=True)
        also_keep = self._staging.snapshot if self._staging else lambda _: ""
        with self._ulimits.for_criu(), self._on_any_cpu():
            return self._checkpoints.make(self.tree.leader, self.ran_s, also_keep, sync, may_run)

    def kill_if_image_is_durable(self) -> bool:
        """Sync the image that has just been made, and if that works, free the job's memory."""
        if self._checkpoints is None or self._checkpoints.sync_last():
            return False
        self.kill()
        return True

    def close_files(self, outcome: Outcome) -> None:
        """Once no process is left, write the last output and remove the attempt's own files."""
        self.stop_clock()
        self.cpu_s = max(self.cpu_s, self.tree.reaped_cpu_s)
        self._context.cgroup.remove()
        if self._checkpoints:
            self.end_notice = self._checkpoints.finish(outcome, self.ran_s)
        if self._logs:
            self._logs.close()
        if self._streams and outcome in ("completed", "failed", "time_limit", "memory_limit"):
            self._keep_unseen_output(self._streams.unseen_output())
        if self._program:
            self._program.clean_up(outcome)

    def finish(self, outcome: Outcome, has_image: bool, on_done: Callable[[str], object]) -> None:
        """After `close_files`: deliver the last output to a client, and any staged results.

        `on_done` takes the problem with those results, if there was one.
        """

        def stage_out() -> None:
            self._after_streams = None
            if self._staging:
                self._staging.stage_out(outcome, has_image, on_done)
            else:
                on_done("")

        if self._streams and self.started:
            self._after_streams = stage_out
            self._streams.finish(outcome not in ("cancelled", "lost", "abandoned"), stage_out)
            return
        if self._streams:
            self._streams.close()
        stage_out()

    def cancel_waits(self) -> None:
        """Wait no longer for a client, or for files to be staged."""
        if self._streams and self._after_streams:
            self._streams.finish(False, self._after_streams)
        elif self._staging:
            self._staging.cancel_waits()

    def _stop(self, *, parents_first: bool = False) -> None:
        if not self._freezer.stop(parents_first=parents_first):
            # The group is thawed again: CRIU hangs on a frozen one, and ps would not show it.
            with self._context.cgroup.frozen():
                self.tree.stop()

    def _on_any_cpu(self) -> AbstractContextManager[None]:
        return self._affinity.lifted() if self._idle else nullcontext()

    def _open_streams(self) -> tuple[int, int, int]:
        order, launch, context = self._order, self._launch, self._context
        if launch.interactive is None:
            self._logs = Logs(
                launch, context.loop, self._is_current, restoring=order.image is not None
            )
            return self._logs.fds
        from maxrm.runner.streams.interactive import InteractiveStreams

        folder = context.layout.attempt_folder(order.job, order.attempt)
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            self._streams = InteractiveStreams(
                context.loop,
                launch.interactive,
                folder,
                self.tree.signal_group,
                self._on_abandoned,
                self._on_clients_changed,
            )
        except OSError as error:
            raise CannotStart(f"cannot open the job's streams: {error.strerror}") from None
        return self._streams.fds

    def _spawner(self) -> Spawner:
        tmpdir, movable = self._context.layout.tmpdir(self._order.job), bool(self._checkpoints)
        return Spawner(self._launch, tmpdir, self._affinity, self._ulimits, movable=movable)

    def _keep_unseen_output(self, output: bytes) -> None:
        path = default_log(self._order.launch.folder, self._order.job)
        try:
            if output:
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
                with open(os.open(path, flags), "wb") as file:
                    os.fchmod(file.fileno(), 0o666 & ~self._launch.umask)
                    file.write(output)
        except OSError as error:
            self.end_notice = f"its last output could not be kept in {path}: {error.strerror}"

    def _set_up_restored(self) -> None:
        members = self.tree.members()
        self._affinity.confine_restored(members)
        if self._launch.guest:
            for process in members:
                priority.make_oom_first(process.pid)
        if self._idle:
            priority.make_all_idle(members)
        else:
            priority.try_to_make_normal(members)
