"""The values of a pool file's attributes. Each reader raises InvalidInput, with the remedy."""

import ipaddress
import math
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from difflib import get_close_matches

from maxrm.model.errors import InvalidInput
from maxrm.model.options.host_ranges import parse_hosts
from maxrm.model.pools.config import EMBEDDED_NAME, MAX_HOSTS, NAME_PATTERN
from maxrm.model.units import parse_duration, parse_size

_LONGEST_HOST_LIST = 20_000
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_LINUXES = (
    "almalinux", "alpine", "arch", "centos", "debian", "fedora", "gentoo", "mint", "nixos",
    "opensuse", "red", "redhat", "rhel", "rocky", "sles", "suse", "ubuntu",
)  # fmt: skip
_SYSTEMS = {name.lower(): name for name in ("Linux", "Darwin", "FreeBSD", "Solaris", "SunOS")}


def suggestion(word: str, known: Iterable[str]) -> str:
    """A near miss among the known words, or else the first of them."""
    names = list(known)
    if near := get_close_matches(word[:100].lower(), names, n=1):
        return f"did you mean {near[0]}?"
    return f"use one of: {', '.join(names[:30])}{', ...' if names[30:] else ''}"


def text(value: str) -> str:
    if not value or len(value) > 1000 or not value.isprintable():
        raise InvalidInput("it must be 1 to 1000 printable characters; fill it in or leave it out")
    return " ".join(value.split())


def word(value: str) -> str:
    if not re.fullmatch(r"\w[\w.@+$\\-]{0,127}", value):
        raise InvalidInput(f"{value!r} is not a name; use one word of letters, digits, . _ or -")
    return value


def words(value: str) -> tuple[str, ...]:
    """Read names that are separated by spaces, commas or semicolons."""
    return tuple(dict.fromkeys(word(part) for part in re.split(r"[\s,;]+", value) if part))


def tags(value: str) -> tuple[str, ...]:
    return words(value.lower())


def pool_name(value: str) -> str:
    if value == EMBEDDED_NAME:
        raise InvalidInput(f"{value!r} is the pool that needs no file; choose another name")
    if not re.fullmatch(NAME_PATTERN, value):
        raise InvalidInput(f"{value!r} is not a name; use up to 64 letters, digits, spaces, . _ -")
    return value


def flag(value: str) -> bool:
    if value.lower() not in _YES + _NO:
        raise InvalidInput(f"{value!r} is neither true nor false")
    return value.lower() in _YES


def choice(*known: str) -> Callable[[str], str]:
    def read(value: str) -> str:
        if value.lower() not in known:
            raise InvalidInput(f"{value!r} is not known; {suggestion(value, known)}")
        return value.lower()

    return read


def whole(least: int, most: int = 1_000_000_000) -> Callable[[str], int]:
    def read(value: str) -> int:
        if not re.fullmatch(r"[+-]?[0-9]{1,12}", value) or not least <= int(value) <= most:
            raise InvalidInput(f"{value!r} is not a whole number from {least} to {most}")
        return int(value)

    return read


def amount(value: str) -> float:
    """Read a number that is zero or more."""
    if re.fullmatch(r"[0-9.]+,[0-9]+", value):
        raise InvalidInput(f"{value!r} is ambiguous; write it with a point and no commas, as 2.5")
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not 0 <= number < 1e15:
        raise InvalidInput(f"{value!r} is not a number of 0 or more, such as 2.5")
    return number


def positive(value: str) -> float:
    if amount(value) == 0:
        raise InvalidInput("it must be above 0")
    return amount(value)


def duration(value: str) -> float:
    return 0.0 if value == "0" else parse_duration(value[:100])


def period(value: str) -> float:
    if duration(value) < 1:
        raise InvalidInput(f"{value!r} is too short; it must be at least 1s")
    return duration(value)


def size(value: str) -> int:
    if parse_size(value[:100]) == 0:
        raise InvalidInput("it must be above 0")
    return parse_size(value[:100])


def etcd_quota(value: str) -> int:
    if not 16 <= size(value) <= 8192:
        raise InvalidInput("it must be from 16M to 8G, the most that etcd recommends")
    return size(value)


def load_threshold(value: str) -> float | None:
    if value.lower() == "off":
        return None
    found = re.fullmatch(r"([0-9]+(\.[0-9]+)?)\s*%", value)
    if not found or not 0 < float(found[1]) <= 100:
        raise InvalidInput(f'{value!r} is not a share of the CPUs; write it like "30%", or "off"')
    return float(found[1])


def ip(value: str) -> str:
    try:
        return str(ipaddress.ip_address(value))
    except ValueError:
        raise InvalidInput(f"{value!r} is not an IP address, such as 192.0.2.9") from None


def mac(value: str) -> str:
    if not re.fullmatch(r"([0-9a-f]{2}[:-]){5}[0-9a-f]{2}", value.lower()):
        raise InvalidInput(f"{value!r} is not a MAC address, such as 00:00:5e:00:53:01")
    return value.lower().replace("-", ":")


def system(value: str) -> tuple[str, str | None]:
    """The OS as `uname` has it, and its release, from `Linux`, `Debian 12` or `Solaris 7`."""
    first, _, rest = text(value).partition(" ")
    if first.lower() in _LINUXES:
        return "Linux", text(value)
    if first.lower() == "linux":
        return "Linux", rest or None
    return _SYSTEMS.get(first.lower(), first), text(value) if rest else None


def path(value: str) -> str:
    if not value.startswith("/") or not value.isprintable() or re.search(r"""[\\"'$!]""", value):
        raise InvalidInput(f"{value!r} is not a plain absolute path, such as /scratch/maxrm")
    return posixpath.normpath(value)


def command(value: str) -> tuple[str, ...]:
    """Split as a shell would, though no shell runs it."""
    try:
        parts = tuple(shlex.split(value))
    except ValueError as error:
        raise InvalidInput(f"{value!r} is not a command ({error})") from None
    if not parts:
        raise InvalidInput('it is empty; write a command, such as "systemctl reboot"')
    return parts


def login(value: str) -> str:
    if not re.fullmatch(r"(\w[\w.-]*@)?\w[\w.:-]*", value):
        raise InvalidInput(f"{value!r} is not a host to log in to, such as login.example.org")
    return value


def endpoints(value: str) -> tuple[str, ...]:
    parts = tuple(part for part in re.split(r"[\s,;]+", value) if part)
    for part in parts or ("",):
        if not re.fullmatch(r"https?://[\w.:\[\]-]+:[0-9]{1,5}/?", part):
            raise InvalidInput(f"{part!r} is not an endpoint, such as https://etcd1:2379")
    return tuple(part.rstrip("/") for part in parts)


def host_names(value: str) -> tuple[str, ...]:
    """The names in a list such as `big, ws[01-03,07]`."""
    if len(value) > _LONGEST_HOST_LIST or value.count("[") > 1000:
        raise InvalidInput("the list is too long; split it over several elements")
    names = parse_hosts(value.replace(";", ",").replace("\u2013", "-")) if value else ()
    if len(names) > MAX_HOSTS:
        raise InvalidInput(f"that is over the limit of {MAX_HOSTS} hosts")
    for name in names or [value]:
        login = "@" in name or name.count(":") == 1  # an IPv6 address has more colons
        if login or not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,252}", name):
            hint = "; put a user or a port in ~/.ssh/config" if login else ""
            raise InvalidInput(f"{name[:80]!r} is not a host's name, like ws01 or ws[01-40]{hint}")
    return names
