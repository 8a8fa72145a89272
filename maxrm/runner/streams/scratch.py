"""Stages an attempt's files in and out of its scratch folder. A child process copies them."""

import math
import os
import signal
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from maxrm.model.errors import MaxrmError, NotFound
from maxrm.model.jobs import Outcome
from maxrm.runner.job_setup import priority
from maxrm.runner.streams.helpers import detach_from_parent, explain
from maxrm.runner.streams.spool_hosts import ask_spool_hosts
from maxrm.staging import names
from maxrm.staging.scratch_folder import ScratchFolder, hold_scratch
from maxrm.staging.store import StagingStore
from maxrm.staging.transfer import get_tree, put_tree
from maxrm.wire.channels.blocking import BlockingChannel
from maxrm.wire.messages.orders import StartAttempt
from maxrm.wire.messages.staging import Tree
from maxrm.wire.transport.loop import Loop

Done = Callable[[str], object]  # takes the problem, if there was one

_RETRY_S = 120.0
_CANCELLED_RETRY_S = 5.0
_WITH_RESULTS = ("completed", "failed", "cancelled", "time_limit", "memory_limit")


class JobStaging:
    def __init__(self, loop: Loop, order: StartAttempt, state: str) -> None:
        self._loop, self._order, self._state = loop, order, state
        self._spool = order.launch.spool or ""
        self._folder = ScratchFolder(state, order.job, order.attempt, order.launch)
        self.launch = self._folder.moved_launch()
        self._child: tuple[int, int] | None = None  # its pid, and the pipe that it reports on
        self._on_done: Done | None = None
        self._ready = False
        self._lock: int | None = None

    def prepare(self, on_ready: Done) -> None:
        """Fill the folder: as it was at the image or the saved state, or else with the inputs."""

        def ready(problem: str) -> None:
            self._ready = not problem
            on_ready(problem and f"cannot stage its files in: {problem}")

        with suppress(OSError):  # the child gets the same error, and reports it
            self._lock = hold_scratch(self._state)
        self._in_child(self._fill, ready)

    def snapshot(self, image: str) -> str:
        """Keep the folder as it is now with an image. Blocks; returns the problem, if any."""
        try:
            store = StagingStore(self._state)
            with store.in_use():
                store.save(names.at_checkpoint(image), self._folder.snapshot(store))
        except (MaxrmError, OSError) as error:
            return f"its scratch folder cannot be saved: {explain(error).reason}"
        return ""

    def stage_out(self, outcome: Outcome, has_image: bool, on_done: Done) -> None:
        """Send the results, or a program's own saved state, to the spool, and remove the folder."""
        self.cancel_waits()
        self._on_done = on_done
        self._in_child(lambda: self._send_results(outcome, has_image), self._on_staged_out)

    def cancel_waits(self) -> None:
        """Kill the copying that is under way."""
        if self._child:
            with suppress(ProcessLookupError):
                os.kill(self._child[0], signal.SIGKILL)
            self._reap()
            if self._on_done:
                self._folder.remove()
                self._on_staged_out("")

    def _on_staged_out(self, problem: str) -> None:
        on_done, self._on_done = self._on_done, None
        if on_done:
            if problem and self._ready:
                problem = f"cannot stage its files out: {problem}"
                with suppress(OSError):
                    self._folder.move_to_unsent()
                    problem += f"; they are in {self._folder.unsent_path} on its host"
            if self._lock is not None:
                os.close(self._lock)
            on_done(problem if self._ready else "")

    def _fill(self) -> None:
        store, order = StagingStore(self._state), self._order
        store.tidy_if_short()
        with store.in_use():
            inputs, saved = self._from_spool(store)
            tree = store.load(names.at_checkpoint(order.image.id)) if order.image else saved
            if order.image and not tree:
                raise NotFound("the checkpoint came without its scratch folder")
            self._folder.fill(store, tree or inputs, inputs)

    def _from_spool(self, store: StagingStore) -> tuple[Tree, Tree | None]:
        """The inputs and any saved state. What the job will start from is then in the store."""
        order = self._order

        def request(channel: BlockingChannel) -> tuple[Tree, Tree | None] | None:
            spooled = get_tree(channel, names.inputs(self._spool), self._folder.sources())
            if spooled is None:
                return None
            inputs = self._folder.arrange(spooled)
            if order.image:
                return inputs, None
            saved = get_tree(channel, names.saved_state(self._spool, order.job))
            if store.missing_contents((saved or inputs).contents()):
                with store.pulling():  # tasks that start together wait for one copy
                    store.pull(channel, saved or inputs)
            return inputs, saved

        found = ask_spool_hosts(self._state, request, every=False, retry_for_s=_RETRY_S)
        if found is None:
            raise NotFound("its inputs are no longer spooled; submit it again")
        return found

    def _send_results(self, outcome: Outcome, has_image: bool) -> None:
        store, job = StagingStore(self._state), self._order.job
        with store.in_use():
            if self._ready and outcome in _WITH_RESULTS:
                tree = self._folder.results(store)
                if outcome != "completed":
                    tree = replace(tree, missing=())
                self._put_in_spool(store, names.results(self._spool, job), tree, outcome)
            elif self._ready and outcome == "checkpointed" and not has_image:
                tree = self._folder.snapshot(store)
                self._put_in_spool(store, names.saved_state(self._spool, job), tree, outcome)
        self._folder.remove()
        store.tidy_if_short()

    def _put_in_spool(self, store: StagingStore, name: str, tree: Tree, outcome: Outcome) -> None:
        def request(channel: BlockingChannel) -> bool:
            put_tree(channel, name, tree, store.path_of)
            return True

        retry_for_s = _CANCELLED_RETRY_S if outcome == "cancelled" else math.inf
        ask_spool_hosts(self._state, request, every=True, retry_for_s=retry_for_s)

    def _in_child(self, work: Callable[[], None], done: Done) -> None:
        try:
            readable, writable = os.pipe()
            pid = os.fork()
        except OSError as error:
            problem = explain(error).reason
            self._loop.call_later(0, lambda: done(problem))
            return
        if pid == 0:
            try:
                detach_from_parent(keep=writable)
                if self.launch.guest and not self.launch.interactive:
                    priority.make_idle()
                os.umask(self.launch.umask & 0o077)
                work()
                os.write(writable, b".")
            except BaseException as error:
                os.write(writable, b"!" + os.fsencode(explain(error).reason)[:2000])
            finally:
                os._exit(0)
        os.close(writable)
        self._child = pid, readable

        def reported() -> None:
            reply = os.read(readable, 4096)
            self._reap()
            done(os.fsdecode(reply[1:]) if reply else "the copying process was killed")

        self._loop.add_reader(readable, reported)

    def _reap(self) -> None:
        if self._child:
            (pid, readable), self._child = self._child, None
            self._loop.remove_reader(readable)
            os.close(readable)
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
