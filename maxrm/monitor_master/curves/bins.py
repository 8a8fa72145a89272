"""What is kept of a host between fits: the sums of its current five-minute bin."""

import msgspec

from maxrm.monitor_master.curves.calendar import BIN_S


class OpenBin(msgspec.Struct, array_like=True, gc=False):
    """The samples of one host that have not been fitted yet.

    `period_s` is the usual time between samples, or 0 until there have been two. `spell_s` is how
    long the owner has been present or away, and `unfitted_s` is the last part of that, which the
    hazard models have not seen yet. Both are sums of steps, so a change of the clock does not
    affect them.
    """

    last_time: float
    due: float
    period_s: float = 0.0
    observed_s: float = 0.0
    cpu_sum: float = 0.0
    cpu_count: int = 0
    memory_sum: float = 0.0
    memory_count: int = 0
    present_sum: int = 0
    present_count: int = 0
    present: bool | None = None
    sensed: bool = False
    spell_s: float = 0.0
    unfitted_s: float = 0.0

    def take_means(self) -> tuple[float | None, float | None, float | None]:
        """Empty the bin, and give its mean CPU, memory and presence, where it has samples."""
        means = (
            self.cpu_sum / self.cpu_count if self.cpu_count else None,
            self.memory_sum / self.memory_count if self.memory_count else None,
            self.present_sum / self.present_count if self.present_count else None,
        )
        self.cpu_sum = self.memory_sum = 0.0
        self.cpu_count = self.memory_count = self.present_sum = self.present_count = 0
        return means


def end_of_bin(unix_time: float) -> float:
    return (unix_time // BIN_S + 1) * BIN_S
