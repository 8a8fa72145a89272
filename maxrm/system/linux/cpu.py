"""This host's processor, from /proc/cpuinfo."""

from contextlib import suppress
from functools import cache
from itertools import takewhile

# /proc/cpuinfo also lists what only the kernel uses, which differs between equal machines.
_X86_EXTENSIONS = ("sse", "ssse", "avx", "amx", "fma", "bmi", "xsave", "sha", "aes", "vaes")
_X86_FLAGS = {
    *("pni", "popcnt", "abm", "adx", "f16c", "movbe", "cx16", "lahf_lm", "pclmulqdq"),
    *("vpclmulqdq", "gfni", "rdrand", "rdseed", "rdtscp", "rdpid", "rtm", "xop", "tbm", "pku"),
}


def model() -> str:
    return _first_cpu().get("model name", "")


@cache
def flags() -> tuple[str, ...]:
    return usable_flags(_first_cpu())


def usable_flags(cpu: dict[str, str]) -> tuple[str, ...]:
    """The instruction set extensions that a program can come to rely on."""
    listed = cpu.get("flags", "").split()
    x86 = [flag for flag in listed if flag.startswith(_X86_EXTENSIONS) or flag in _X86_FLAGS]
    return tuple(sorted(x86 or cpu.get("Features", "").split()))


@cache
def _first_cpu() -> dict[str, str]:
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
        pairs = (line.partition(":") for line in takewhile(str.strip, file))
        return {key.strip(): value.strip() for key, _, value in pairs}
    return {}
