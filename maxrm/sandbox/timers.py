"""Pauses the timers of a frozen process, so that a freeze does not use up an `alarm` or `timeout`.

These are the timers that send a signal: ITIMER_REAL, and POSIX timers that count real time.
"""

import struct
import time

from msgspec import Struct

from maxrm.system.linux.ptrace import Call, TracedProcess

_SETTING = struct.Struct("4q")  # the interval and the time left, each as seconds and a fraction
_ITIMER_REAL = 0
_REAL_CLOCKS = (time.CLOCK_REALTIME, time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME, time.CLOCK_TAI)


class PausedTimer(Struct, frozen=True, array_like=True):
    id: int | None  # None is ITIMER_REAL
    setting: tuple[int, ...]


def pause(process: TracedProcess, paused: list[PausedTimer]) -> None:
    """Disarm each timer that runs, and add it to `paused` before the next is touched."""
    setting = _disarm(process, Call.SETITIMER, _ITIMER_REAL)
    if any(setting):
        # A repeating timer shows no time left while its signal waits.
        paused.append(PausedTimer(None, setting if any(setting[2:]) else setting[:2] * 2))
    for timer in _posix_timers(process.pid):
        # Setting a timer withdraws its signal, so one that has expired is left alone.
        address = process.put(bytes(_SETTING.size))
        process.call(Call.TIMER_GETTIME, timer, address)
        if any(_SETTING.unpack(process.read(address, _SETTING.size))[2:]):
            setting = _disarm(process, Call.TIMER_SETTIME, timer, 0)
            paused.append(PausedTimer(timer, setting if any(setting[2:]) else (*setting[:3], 1)))


def resume(process: TracedProcess, paused: list[PausedTimer]) -> None:
    for timer in paused:
        setting = process.put(_SETTING.pack(*timer.setting))
        if timer.id is None:
            process.call(Call.SETITIMER, _ITIMER_REAL, setting, 0)
        else:
            process.call(Call.TIMER_SETTIME, timer.id, 0, setting, 0)


def _disarm(process: TracedProcess, number: Call, *arguments: int) -> tuple[int, ...]:
    """Returns the setting that the timer had."""
    zeros = process.put(bytes(2 * _SETTING.size))
    process.call(number, *arguments, zeros, zeros + _SETTING.size)
    return _SETTING.unpack(process.read(zeros + _SETTING.size, _SETTING.size))


def _posix_timers(pid: int) -> list[int]:
    with open(f"/proc/{pid}/timers") as file:
        lines = [line.split() for line in file]
    ids, clocks = ([int(w[1]) for w in lines if w[0] == key] for key in ("ID:", "ClockID:"))
    return [id for id, clock in zip(ids, clocks, strict=True) if clock in _REAL_CLOCKS]
