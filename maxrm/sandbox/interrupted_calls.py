"""Makes a system call that a stop has interrupted go on as if nothing had happened.

Linux restarts most calls by itself, with three exceptions that are fixed here:

- Some calls, such as `epoll_wait`, fail with EINTR. They are restarted.
- `poll`, the sleeps and futex waits keep their deadline in the kernel, where a checkpoint loses
  it. They are begun again, with the time that they had left.
- A long `write` or `recv` returns the count so far. It is made to transfer the rest.
"""

import errno
import mmap
import socket
import struct
import time

from msgspec import Struct

from maxrm.system.linux import libc, proc
from maxrm.system.linux.ptrace import SYSCALL_INSTRUCTION, Call, Registers, Thread, TracedProcess

# The kernel's own results for an interrupted call. No program ever sees them.
_RESTART_UNLESS_HANDLED, _RESTART_FROM_DEADLINE = -514, -516
_RESTARTS = (-512, -513, _RESTART_UNLESS_HANDLED)

_FAIL_WHEN_STOPPED = {
    Call.EPOLL_WAIT, Call.EPOLL_PWAIT, Call.EPOLL_PWAIT2, Call.SIGTIMEDWAIT, Call.SEMOP,
    Call.SEMTIMEDOP, Call.IO_GETEVENTS,
    # These fail on a socket that has a timeout.
    Call.READ, Call.READV, Call.RECVFROM, Call.RECVMSG, Call.RECVMMSG, Call.ACCEPT, Call.ACCEPT4,
    Call.WRITE, Call.WRITEV, Call.SENDTO, Call.SENDMSG, Call.SENDMMSG, Call.CONNECT,
}  # fmt: skip
_TIMESPEC = struct.Struct("2q")
_TIMER_ABSTIME, _FUTEX_COMMAND, _FUTEX_WAIT = 1, 0x7F, 0
_PRIVATE_FUTEX_WAITS = (0x80, 0x89, 0x189)
_SAMPLING_SHARE = 0.002  # of a processor

# Stands in for the instruction of a call that had transferred some bytes. The four words that
# follow the code are that count, the call's own buffer and length, and the address to return to.
_FINISH_TRANSFER = SYSCALL_INSTRUCTION + bytes.fromhex(
    "31c9"  # xor ecx, ecx
    "4885c0"  # test rax, rax
    "480f48c1"  # cmovs rax, rcx: after an error, the count so far is the result
    "48030514000000"  # add rax, [count]
    "488b3515000000"  # mov rsi, [buffer]
    "488b1516000000"  # mov rdx, [length]
    "ff2518000000"  # jmp [return address]
)


class InterruptedCall(Struct, frozen=True, array_like=True):
    number: int
    result: int  # one of the kernel's restart codes
    place: tuple[int, ...]  # its return address, stack pointer and arguments
    left_s: float | None = None  # of a relative timeout

    def is_at(self, registers: Registers) -> bool:
        """Whether the thread is still in this call. CRIU steps it back to the instruction."""
        address, *rest = _place(registers)
        if registers.rax == self.number and address == self.place[0] - len(SYSCALL_INSTRUCTION):
            address = self.place[0]
        return (address, *rest) == self.place


class SleepTimes:
    """Learns by sampling how long threads have been asleep, as the kernel does not tell."""

    def __init__(self) -> None:
        self._asleep: dict[int, tuple[int, float]] = {}  # by thread: its sleeps so far, and since
        self._next_at = 0.0

    def sample(self, pids: list[int]) -> None:
        if time.monotonic() < self._next_at:
            return
        before, self._asleep, spent_s = self._asleep, {}, time.thread_time()
        for tid in (tid for pid in pids for tid in proc.threads(pid)):
            try:
                status = proc.fields(tid)
            except OSError:
                continue
            if status[b"State"].startswith(b"S"):
                now = _sleeps(status), time.monotonic()
                self._asleep[tid] = before[tid] if before.get(tid, (-1,))[0] == now[0] else now
        self._next_at = time.monotonic() + (time.thread_time() - spent_s) / _SAMPLING_SHARE

    def slept_s(self, tid: int, status: dict[bytes, bytes], stopped_at: float) -> float:
        """The least time that a stopped thread had been in its call. Its stop is one more sleep."""
        sleeps, since = self._asleep.pop(tid, (-2, 0.0))
        return max(stopped_at - since, 0.0) if _sleeps(status) == sleeps + 1 else 0.0


def suspend(
    process: TracedProcess, thread: Thread, slept_s: float, resumed: InterruptedCall | None
) -> InterruptedCall | None:
    """Turn a stopped thread's call into one that restarts, and describe it for `resume`.

    `resumed` is the call that the thread was in at the last thaw, less the time since then.
    """
    registers = thread.registers
    number, result, left_s = registers.orig_rax, registers.rax, None
    if number < 0:
        return None
    if result == _RESTART_FROM_DEADLINE:
        is_same = number == Call.RESTART_SYSCALL and resumed and resumed.is_at(registers)
        if is_same and resumed:
            number = resumed.number
        elif number == Call.RESTART_SYSCALL and (number := _guess(registers.arguments)) < 0:
            return None
        left_s = _time_left_s(process, number, registers, slept_s, resumed if is_same else None)
        result = _RESTART_UNLESS_HANDLED
    elif result == -errno.EINTR and number in _FAIL_WHEN_STOPPED:
        if number in (Call.EPOLL_WAIT, Call.EPOLL_PWAIT) and _as_int(registers.r10) > 0:
            registers.r10 = max(_as_int(registers.r10) - int(slept_s * 1000), 1)
        result = _RESTART_UNLESS_HANDLED
    elif 0 < result < registers.rdx and _transfers_all(process.pid, number, registers):
        _continue_transfer(process, registers)
        result = _RESTART_UNLESS_HANDLED
    elif result not in _RESTARTS:
        return None
    registers.orig_rax, registers.rax = number, result
    return InterruptedCall(number, result, _place(registers), left_s)


def is_unknown(thread: Thread) -> bool:
    """Whether `suspend` could not tell which call it is in, so that a dump would cut that short."""
    return bool(thread.registers.orig_rax >= 0 and thread.registers.rax == _RESTART_FROM_DEADLINE)


def resume(process: TracedProcess, thread: Thread, call: InterruptedCall) -> None:
    """Put the thread back in its call, so that a signal which waits interrupts that as usual."""
    registers = thread.registers
    if not call.is_at(registers):
        return
    registers.rip, registers.orig_rax, registers.rax = call.place[0], call.number, call.result
    if call.left_s is not None:
        # Beginning the call leaves its deadline in the kernel, and the job's registers untouched.
        arguments = registers.arguments
        if call.number == Call.POLL:
            arguments[2] = int(call.left_s * 1000) + 1
        else:
            timeout = _TIMESPEC.pack(*divmod(min(int(call.left_s * 1e9) + 1, 1 << 92), 10**9))
            arguments[_timeout_index(call.number)] = process.put(timeout)
        registers.rax = process.begin_call(thread, call.number, arguments)


def _time_left_s(
    process: TracedProcess,
    number: int,
    registers: Registers,
    slept_s: float,
    resumed: InterruptedCall | None,
) -> float | None:
    """None if the call has no timeout, or an absolute one."""
    arguments = registers.arguments
    if number == Call.POLL:
        timeout_s = _as_int(arguments[2]) / 1000
    else:
        index = _timeout_index(number)
        if (
            not arguments[index]
            or (number == Call.FUTEX and arguments[1] & _FUTEX_COMMAND != _FUTEX_WAIT)
            or (number == Call.CLOCK_NANOSLEEP and arguments[1] & _TIMER_ABSTIME)
        ):
            return None
        if number != Call.FUTEX and (remainder := arguments[index + 1]):
            return _seconds_at(process, remainder)  # which the kernel has just written
        timeout_s = _seconds_at(process, arguments[index])
    if timeout_s < 0:
        return None
    if resumed and resumed.left_s is not None:
        return resumed.left_s
    return max(timeout_s - slept_s, 0.0)


def _timeout_index(number: int) -> int:
    return {Call.NANOSLEEP: 0, Call.CLOCK_NANOSLEEP: 2, Call.FUTEX: 3}[Call(number)]


def _guess(arguments: list[int]) -> int:
    """The call that somebody else's stop has restarted, where its arguments leave no doubt."""
    first, second, third, *_ = arguments
    if 0 <= first <= time.CLOCK_TAI and second == 0 and third >= 1 << 32:
        return Call.CLOCK_NANOSLEEP
    if second in _PRIVATE_FUTEX_WAITS:
        return Call.FUTEX
    # A futex that is shared between processes waits with the commands 0, 9 and 0x109.
    is_count = 0 < second < mmap.PAGESIZE and second not in (9, 0x109)
    return Call.POLL if first >= mmap.PAGESIZE and is_count else -1


def _transfers_all(pid: int, number: int, registers: Registers) -> bool:
    """Whether the call would have gone on until its whole buffer was done."""
    flags = registers.r10 & (socket.MSG_WAITALL | socket.MSG_PEEK)
    if number == Call.RECVFROM and flags == socket.MSG_WAITALL:
        with socket.socket(fileno=libc.copy_descriptor(pid, registers.rdi)) as connection:
            return connection.type == socket.SOCK_STREAM
    return number in (Call.WRITE, Call.SENDTO)


def _continue_transfer(process: TracedProcess, registers: Registers) -> None:
    words = struct.pack("4q", registers.rax, registers.rsi, registers.rdx, registers.rip)
    code = process.allocate(mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC)
    process.write(code, _FINISH_TRANSFER + words)
    registers.rsi, registers.rdx = registers.rsi + registers.rax, registers.rdx - registers.rax
    registers.rip = code + len(SYSCALL_INSTRUCTION)


def _place(registers: Registers) -> tuple[int, ...]:
    return registers.rip, registers.rsp, *registers.arguments


def _seconds_at(process: TracedProcess, address: int) -> float:
    seconds, nanoseconds = _TIMESPEC.unpack(process.read(address, _TIMESPEC.size))
    return float(seconds + nanoseconds / 1e9)


def _as_int(register: int) -> int:
    """The kernel takes only the lower half of a register for an argument of type int."""
    return (register + 2**31) % 2**32 - 2**31


def _sleeps(status: dict[bytes, bytes]) -> int:
    return int(status[b"voluntary_ctxt_switches"])
