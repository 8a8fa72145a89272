"""Which CPUs an image can go on with. The scheduler and a restore both decide by `CpuNeeds`.

A program picks its instructions by the CPU that it starts on, so its image needs all the features
of that CPU. A *baseline* hides the newer features from the common libraries, and the image then
needs only those of the baseline. Features have their names from /proc/cpuinfo.
"""

from collections.abc import Collection

from msgspec import Struct

from maxrm.model.errors import InvalidInput

NATIVE = "native"  # no baseline

_V2 = frozenset({"sse", "sse2", "pni", "ssse3", "sse4_1", "sse4_2", "popcnt", "cx16", "lahf_lm"})
_V3 = _V2 | {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl", "xsavec"}
# The levels of the x86-64 psABI, the lowest first.
BASELINES = {"x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}

# Each of these adds registers, and so makes the frame that a signal puts on the stack larger.
_REGISTER_SETS = frozenset({"xsave", "avx", "avx512f", "pku", "amx_tile"})
_MOST_NAMED = 6


class CpuNeeds(Struct, frozen=True, omit_defaults=True, gc=False):
    flags: tuple[str, ...]  # of the most capable CPU that the job has run on
    baseline: str = ""  # if it has one, it needs only those features
    fixed_registers: bool = False  # it has a signal stack that more registers might overflow

    def objection(self, host_flags: Collection[str]) -> str:
        """Why a CPU will not do, as words to follow "a CPU that". Empty if it will do."""
        if lacking := set(BASELINES.get(self.baseline, self.flags)).difference(host_flags):
            return f"lacks {_listed(lacking)}"
        if self.fixed_registers and (
            more := _REGISTER_SETS.intersection(host_flags) - {*self.flags}
        ):
            return f"has more registers ({_listed(more)}) than the job's signal stack can hold"
        return ""

    def after_running_on(self, host_flags: tuple[str, ...]) -> "CpuNeeds":
        is_lesser = self.baseline and not set(self.flags) <= set(host_flags)
        return CpuNeeds(self.flags if is_lesser else host_flags, self.baseline)


def level_of(flags: Collection[str]) -> str:
    """The highest baseline that a CPU meets. Empty if it meets none, or is not x86."""
    return next((name for name in reversed(BASELINES) if meets(flags, name)), "")


def meets(flags: Collection[str], baseline: str) -> bool:
    return baseline in BASELINES and BASELINES[baseline].issubset(flags)


def parse_baseline(text: str) -> str:
    """`v3`, `x86_64_v3` and `x86-64-v3` are the same."""
    name = text.strip().lower().replace("_", "-")
    for known in (*BASELINES, NATIVE):
        if known in (name, f"x86-64-{name}"):
            return known
    known_names = ", ".join(BASELINES)
    raise InvalidInput(f"{text!r} is not a CPU baseline; use {known_names} or {NATIVE}")


def _listed(flags: Collection[str]) -> str:
    """The features that define the levels come first, since people know those."""
    names = sorted(flags, key=lambda flag: (flag not in _V4, flag))
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
