"""A terminal's settings by name, since their numbers differ between systems."""

import termios
from typing import Any

from maxrm.wire.transport.codec import decode, encode

# By index in what tcgetattr returns.
_FLAGS = {
    0: "IGNPAR PARMRK INPCK ISTRIP INLCR IGNCR ICRNL IXON IXANY IXOFF IMAXBEL IUTF8",
    1: "OPOST ONLCR OCRNL ONOCR ONLRET",
    3: "ISIG ICANON ECHO ECHOE ECHOK ECHONL NOFLSH TOSTOP IEXTEN ECHOCTL ECHOKE",
}
_CHARACTERS = "VINTR VQUIT VERASE VKILL VEOF VEOL VEOL2 VSTART VSTOP VSUSP VREPRINT VWERASE VLNEXT"
_LINUX_IUTF8 = 0o40000  # termios lacks it before Python 3.13


def _number(name: str) -> int | None:
    return getattr(termios, name, _LINUX_IUTF8 if name == "IUTF8" else None)


def read_modes(fd: int) -> bytes:
    settings = termios.tcgetattr(fd)
    modes = {
        name: int(bool(settings[index] & mask))
        for index, names in _FLAGS.items()
        for name in names.split()
        if (mask := _number(name))
    }
    for name in _CHARACTERS.split():
        if (slot := _number(name)) is not None and isinstance(settings[6][slot], bytes):
            modes[name] = ord(settings[6][slot])
    return encode(modes)


def apply_modes(fd: int, encoded: bytes) -> None:
    modes: dict[str, int] = decode(encoded, dict[str, int])
    settings: list[Any] = termios.tcgetattr(fd)
    for field, names in _FLAGS.items():
        for name in names.split():
            if name in modes and (mask := _number(name)):
                settings[field] = settings[field] | mask if modes[name] else settings[field] & ~mask
    for name in _CHARACTERS.split():
        if name in modes and (index := _number(name)) is not None:
            settings[6][index] = bytes([modes[name] & 0xFF])
    termios.tcsetattr(fd, termios.TCSANOW, settings)
