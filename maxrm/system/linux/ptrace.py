"""Reads and changes a stopped process, and makes system calls in its name.

Only x86-64 is supported. A process is left as it was found, apart from what its calls did and the
changes that the caller made to `Thread.registers`. Everything here raises OSError.
"""

import ctypes
import errno
import mmap
import os
import signal
from contextlib import ExitStack, suppress
from enum import IntEnum
from functools import cached_property
from typing import Self

from maxrm.system.linux import libc, proc

IS_SUPPORTED = os.uname().machine == "x86_64"
SYSCALL_INSTRUCTION = b"\x0f\x05"
ARGUMENT_REGISTERS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")

_CONT, _GETREGS, _SETREGS, _DETACH, _SYSCALL = 7, 12, 13, 17, 24
_SEIZE, _INTERRUPT, _PEEKSIGINFO, _GETSIGMASK, _SETSIGMASK = 0x4206, 0x4207, 0x4209, 0x420A, 0x420B
_MARK_SYSCALL_STOPS, _SHARED_QUEUE = 1, 1
_SYSCALL_STOP, _EVENT_STOP = signal.SIGTRAP | 0x80, 0x80
_WAIT_FOR_THREADS = 0x40000000
_CODE_SEGMENT_64_BIT = 0x33
_SCRATCH_BYTES = 8192
_MAX_PENDING_SIGNALS = 64


class Call(IntEnum):
    """The numbers of the system calls that maxrm makes in a job, or looks for there."""

    READ, WRITE, OPEN, CLOSE, POLL, MMAP, MPROTECT, MUNMAP = 0, 1, 2, 3, 7, 9, 10, 11
    READV, WRITEV, MREMAP, SHMAT, NANOSLEEP, SETITIMER = 19, 20, 25, 30, 35, 38
    CONNECT, ACCEPT, SENDTO, RECVFROM, SENDMSG, RECVMSG = 42, 43, 44, 45, 46, 47
    WAIT4, SEMOP, SIGTIMEDWAIT, FUTEX, IO_GETEVENTS = 61, 65, 128, 202, 208
    RESTART_SYSCALL, SEMTIMEDOP, TIMER_SETTIME, TIMER_GETTIME = 219, 220, 223, 224
    CLOCK_NANOSLEEP, EPOLL_WAIT, TGKILL, WAITID, EPOLL_PWAIT = 230, 232, 234, 247, 281
    ACCEPT4, RECVMMSG, SENDMMSG, MEMFD_CREATE, EPOLL_PWAIT2 = 288, 299, 307, 319, 441
    DUP3, IO_URING_SETUP = 292, 425


class Registers(ctypes.Structure):
    """The kernel's user_regs_struct. `orig_rax` is the number of the call under way, or -1."""

    _fields_ = [
        (name, ctypes.c_int64)
        for name in (
            "r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx",
            "rdx", "rsi", "rdi", "orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base",
            "gs_base", "ds", "es", "fs", "gs",
        )
    ]  # fmt: skip

    @property
    def arguments(self) -> list[int]:
        return [getattr(self, name) for name in ARGUMENT_REGISTERS]


class Thread:
    """One traced thread. Changes to `registers` take effect when it is released."""

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self.registers = Registers()
        self._signal_mask: int | None = None  # the thread's own, while ours replaces it
        self._request(_SEIZE, 0, _MARK_SYSCALL_STOPS)
        self._request(_INTERRUPT)
        self._wait()
        self._request(_GETREGS, 0, ctypes.byref(self.registers))

    def call(self, instruction: int, number: int, arguments: list[int], interrupt: bool) -> int:
        """The raw result of a call, made by the instruction at that address.

        With `interrupt`, a call that would block returns as it does when a signal arrives.
        """
        if self._signal_mask is None:
            own = ctypes.c_uint64()
            self._request(_GETSIGMASK, 8, ctypes.byref(own))
            self._signal_mask = own.value
            self.set_signal_mask(2**64 - 1)
        registers = Registers.from_buffer_copy(self.registers)
        registers.rip, registers.rax, registers.orig_rax = instruction, number, -1
        for name, value in zip(ARGUMENT_REGISTERS, arguments, strict=False):
            setattr(registers, name, value)
        self._request(_SETREGS, 0, ctypes.byref(registers))
        self._run_to_system_call()
        if interrupt:
            self._request(_INTERRUPT)
        self._run_to_system_call()
        self._request(_GETREGS, 0, ctypes.byref(registers))
        return int(registers.rax)

    def set_signal_mask(self, mask: int) -> None:
        self._request(_SETSIGMASK, 8, ctypes.byref(ctypes.c_uint64(mask)))

    def pending_signals(self) -> list[tuple[int, int]]:
        """The number and si_code of each signal that waits for its process."""
        queue = (ctypes.c_int32 * 32 * _MAX_PENDING_SIGNALS)()
        request = (ctypes.c_int32 * 4)(0, 0, _SHARED_QUEUE, _MAX_PENDING_SIGNALS)
        return [(info[0], info[2]) for info in queue[: self._request(_PEEKSIGINFO, request, queue)]]

    def release(self) -> None:
        if self._signal_mask is not None:
            # Go back into the kernel's signal code, which restarts a call that was interrupted.
            self._request(_INTERRUPT)
            self._request(_CONT)
            self._wait()
            self.set_signal_mask(self._signal_mask)
        self._request(_SETREGS, 0, ctypes.byref(self.registers))
        self._request(_DETACH)

    def _run_to_system_call(self) -> None:
        """A SIGSTOP that waits is discarded on the way, since its process is stopped already."""
        while True:
            self._request(_SYSCALL)
            status = self._wait()
            if status == _SYSCALL_STOP:
                return
            if status != signal.SIGSTOP and status >> 8 != _EVENT_STOP:
                raise OSError(errno.EFAULT, f"a system call made for it raised signal {status}")

    def _wait(self) -> int:
        """Wait for the thread's next stop. An exit is left for its parent to collect."""
        stop = os.waitid(os.P_PID, self.tid, os.WSTOPPED | _WAIT_FOR_THREADS)
        assert stop
        return stop.si_status

    def _request(self, request: int, address: object = 0, data: object = 0) -> int:
        return libc.call("ptrace", request, self.tid, address, data)


class TracedProcess:
    """A context in which all the threads of a stopped process are traced."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.threads: list[Thread] = []
        self._memory = -1
        self._scratch = 0

    def __enter__(self) -> Self:
        try:
            if not IS_SUPPORTED or _filters(self.pid) != _filters(os.getpid()):
                raise OSError(errno.ENOTSUP, "system calls cannot be made in its name")
            self._memory = os.open(f"/proc/{self.pid}/mem", os.O_RDWR)
            for tid in proc.threads(self.pid):
                self.threads.append(Thread(tid))
            if not self.threads or self.threads[0].registers.cs != _CODE_SEGMENT_64_BIT:
                raise OSError(errno.ENOTSUP, "it is not a 64-bit process")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._scratch:
            with suppress(OSError):
                self.call(Call.MUNMAP, self._scratch, _SCRATCH_BYTES)
        for thread in self.threads:
            with suppress(ProcessLookupError, ChildProcessError):
                thread.release()
        if self._memory >= 0:
            os.close(self._memory)

    def read(self, address: int, size: int) -> bytes:
        """Fewer bytes come back if the range runs into a page that cannot be read."""
        return os.pread(self._memory, size, address)

    def write(self, address: int, data: bytes) -> None:
        while data:
            written = os.pwrite(self._memory, data, address)
            address, data = address + written, data[written:]

    def put(self, data: bytes) -> int:
        """Copy data into the process and return its address, which is valid until the next call."""
        if not self._scratch:
            self._scratch = self.allocate(_SCRATCH_BYTES, mmap.PROT_READ | mmap.PROT_WRITE)
        self.write(self._scratch, data)
        return self._scratch

    def allocate(self, size: int, protection: int) -> int:
        return self.call(Call.MMAP, 0, size, protection, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)

    def call(self, number: Call, *arguments: int) -> int:
        """Make a call that does not block, in a thread that was in the kernel if there is one."""
        thread = max(self.threads, key=lambda each: each.registers.orig_rax >= 0)
        result = thread.call(self._instruction, number, list(arguments), interrupt=False)
        if -4096 < result < 0:
            raise OSError(-result, os.strerror(-result))
        return result

    def begin_call(self, thread: Thread, number: int, arguments: list[int]) -> int:
        """Make a call in one thread, interrupt it at once, and return its raw result."""
        return thread.call(self._instruction, number, arguments, interrupt=True)

    @cached_property
    def _instruction(self) -> int:
        """The address of a syscall instruction in the vDSO, which is always in memory."""
        for vdso in (mapping for mapping in proc.mappings(self.pid) if mapping.path == "[vdso]"):
            if (at := self.read(vdso.start, vdso.size).find(SYSCALL_INSTRUCTION)) >= 0:
                return vdso.start + at
        raise OSError(errno.ENOTSUP, "it has no vDSO")


class Tracer(ExitStack):
    """A context that traces each process from when it is first asked for."""

    def __init__(self) -> None:
        super().__init__()
        self._traced: dict[int, TracedProcess] = {}

    def __call__(self, pid: int) -> TracedProcess:
        if pid not in self._traced:
            self._traced[pid] = self.enter_context(TracedProcess(pid))
        return self._traced[pid]


def _filters(pid: int) -> bytes | None:
    """The number of its seccomp filters. One of its own could kill it for a call made here."""
    return proc.fields(pid).get(b"Seccomp_filters")
