"""Runs the ranks of a step, each as a child of this process.

A rank on this host is the command itself. For one on another host, the child is a client of that
host's runner, which passes on the rank's streams, signals and exit status.
"""

import gc
import io
import os
import queue
import select
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

from maxrm.client.steps.allocation import Allocation
from maxrm.model.errors import MaxrmError
from maxrm.system.signals import FORWARDED, shell_status

_OF_THIS_HOST = ("MAXRM_HOST", "CUDA_VISIBLE_DEVICES", "TMPDIR", "SLURM_TMPDIR", "HOSTNAME")
_NOT_STARTED = 125
_LONGEST_LINE = 65_536
_KILL_AFTER_S = 5.0


@dataclass
class Rank:
    host: str
    variables: dict[str, str] = field(default_factory=dict)
    stdin: int | None = 0
    stdout: int = 1
    stderr: int = 2
    label: str = ""  # goes before each of its lines


@dataclass
class Step:
    allocation: Allocation
    command: Sequence[str]
    environment: dict[str, str]
    by_line: bool = True  # no rank's output lands in the middle of another's line
    ends_on_failure: bool = False
    pty: bool = False  # for ranks on other hosts


def rank_variables(allocation: Allocation, layout: Sequence[str], rank: int) -> dict[str, str]:
    variables = {"MAXRM_RANK": str(rank), "MAXRM_SIZE": str(len(layout))}
    if 1 < len(layout) == len(set(layout)):  # what torchrun reads in place of its flags
        port = 20_000 + int(allocation.job.replace(".", "")) % 10_000
        torch = {
            "NNODES": len(layout),
            "NODE_RANK": rank,
            "MASTER_ADDR": layout[0],
            "MASTER_PORT": port,
        }
        variables |= {f"PET_{k}": os.environ.get(f"PET_{k}", str(v)) for k, v in torch.items()}
    return variables


def run_ranks(step: Step, ranks: Sequence[Rank]) -> list[int]:
    """Returns their exit statuses. A single rank takes the place of this process, if it can."""
    if len(ranks) == 1 and not ranks[0].label:
        _become(step, ranks[0])
    if any(rank.host != step.allocation.here for rank in ranks):
        import maxrm.client.interactive.session  # noqa: F401 - once, and not in every child

    gc.freeze()  # or a collection would make each child copy all of the memory
    signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED)
    streams, pids = _Streams(step, ranks), {}
    for number, rank in enumerate(ranks):
        wired = streams.wire(rank)
        if (pid := os.fork()) == 0:
            streams.close_ours()
            _become(step, wired)
        pids[pid] = number
        streams.close_theirs()

    def send_all(number: int, _: object = None) -> None:
        for pid in list(pids):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    for number in FORWARDED:
        signal.signal(number, send_all)
    signal.signal(signal.SIGALRM, lambda *_: send_all(signal.SIGKILL))
    streams.start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED)
    statuses = [0] * len(ranks)
    while pids:
        pid, status = os.wait()
        code = os.waitstatus_to_exitcode(status)
        if code and step.ends_on_failure and not any(statuses):
            send_all(signal.SIGTERM)
            signal.setitimer(signal.ITIMER_REAL, _KILL_AFTER_S)
        if pid in pids:
            statuses[pids.pop(pid)] = shell_status(code)
    streams.finish()
    return statuses


def _become(step: Step, rank: Rank) -> NoReturn:
    status, environment = _NOT_STARTED, step.environment | rank.variables
    try:
        stdin = os.open(os.devnull, os.O_RDONLY) if rank.stdin is None else rank.stdin
        for target, fd in enumerate([os.dup(fd) for fd in (stdin, rank.stdout, rank.stderr)]):
            os.dup2(fd, target)
        for number in (signal.SIGINT, signal.SIGXFSZ):  # Python has changed these
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED)
        if rank.host == step.allocation.here:
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execvpe(step.command[0], list(step.command), environment)
        status = _relay(step, rank.host, environment)
    except OSError as error:
        status = 127 if isinstance(error, FileNotFoundError) else 126
        os.write(2, os.fsencode(f"maxrm: {step.command[0]}: {error.strerror} (on {rank.host})\n"))
    except MaxrmError as error:
        os.write(2, os.fsencode(f"maxrm: {error} (on {rank.host})\n"))
    except KeyboardInterrupt as interruption:
        status = 128 + getattr(interruption, "number", signal.SIGINT)
    finally:
        os._exit(status)


def _relay(step: Step, host: str, environment: dict[str, str]) -> int:
    from maxrm.client import pools
    from maxrm.client.interactive import console, session
    from maxrm.model.jobs import Attempt
    from maxrm.wire.rpc.client import RpcClient

    return session.execute(
        RpcClient(pools.open_pool(None), 20.0),
        step.allocation.job,
        Attempt(number=step.allocation.attempt, host=host),
        step.command,
        console.Console(0, 1, 2, step.pty),
        variables={name: value for name, value in environment.items() if name not in _OF_THIS_HOST},
        folder=os.getcwd(),
        is_step=True,
    )


class _Streams:
    """Copies an input that several ranks share to each, and their output line by line."""

    def __init__(self, step: Step, ranks: Sequence[Rank]) -> None:
        self._by_line = step.by_line
        self._shares_input = sum(rank.stdin == 0 for rank in ranks) > 1
        self._ours: list[int] = []
        self._theirs: list[int] = []
        self._inputs: list[queue.SimpleQueue[bytes]] = []
        self._feeders: list[Callable[[], None]] = []
        self._readers: list[threading.Thread] = []
        self._ranks_have_ended = False
        self._writing = threading.Lock()

    def wire(self, rank: Rank) -> Rank:
        """The rank with the descriptors that its process gets."""
        stdin, outputs = rank.stdin, [rank.stdout, rank.stderr]
        if stdin == 0 and self._shares_input:
            stdin, ours = self._pipe(theirs=0)
            self._inputs.append(queue.SimpleQueue())
            self._feeders.append(partial(self._feed, self._inputs[-1], ours))
        for index, target in enumerate(outputs if self._by_line or rank.label else ()):
            outputs[index], ours = self._pipe(theirs=1)
            copy = partial(self._copy_lines, ours, target, rank.label.encode())
            self._readers.append(threading.Thread(target=copy, daemon=True))
        return Rank(rank.host, rank.variables, stdin, outputs[0], outputs[1])

    def close_ours(self) -> None:
        for fd in self._ours:
            os.close(fd)

    def close_theirs(self) -> None:
        while self._theirs:
            os.close(self._theirs.pop())

    def start(self) -> None:
        for reader in self._readers:
            reader.start()
        for work in (*self._feeders, *[self._share_input] * self._shares_input):
            threading.Thread(target=work, daemon=True).start()

    def finish(self) -> None:
        self._ranks_have_ended = True
        for reader in self._readers:
            reader.join()

    def _pipe(self, theirs: int) -> tuple[int, int]:
        ends = os.pipe()
        self._theirs.append(ends[theirs])
        self._ours.append(ends[1 - theirs])
        return ends[theirs], ends[1 - theirs]

    def _share_input(self) -> None:
        data = b"."
        while data:
            try:
                data = os.read(0, _LONGEST_LINE)
            except OSError:
                data = b""
            for waiting in self._inputs:
                waiting.put(data)

    def _feed(self, waiting: queue.SimpleQueue[bytes], fd: int) -> None:
        with suppress(OSError), open(fd, "wb") as pipe:
            while data := waiting.get():
                pipe.write(data)
                pipe.flush()

    def _copy_lines(self, fd: int, target: int, label: bytes) -> None:
        rest, data = b"", b"."
        with suppress(OSError), open(fd, "rb", 0) as pipe, open(target, "wb", closefd=False) as out:
            while data:
                data = pipe.read(_LONGEST_LINE) if self._awaits_data(fd) else b""
                lines = io.BytesIO(rest + data).readlines()
                is_partial = data and lines[-1][-1:] != b"\n" and len(lines[-1]) < _LONGEST_LINE
                rest = lines.pop() if is_partial else b""
                with self._writing:
                    out.writelines(label + line for line in lines)
                    out.flush()

    def _awaits_data(self, fd: int) -> bool:
        """A process that a rank left behind may keep the pipe open, and is not waited for."""
        waiting = select.poll()
        waiting.register(fd, select.POLLIN)
        while True:
            is_last_look = self._ranks_have_ended
            if waiting.poll(0 if is_last_look else 200):
                return True
            if is_last_look:
                return False
