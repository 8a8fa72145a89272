"""The resource lists (-l) of Torque and PBS Pro. The rules are those of pbs_resources(7)."""

import math
import re

from maxrm.formats.jobs.reading import ParsedFile, suggestion
from maxrm.formats.jobs.slurm_values import parse_count
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flag_values import parse_word

_UNLIKE_HOSTS = "a pool gives a job the same on each host, so no +; ask for N of the largest part"
_SYSTEMS = ("linux", "darwin", "freebsd", "solaris")
_KNOWN = ("walltime", "nodes", "select", "ncpus", "ngpus", "mem", "pmem", "vmem", "arch", "host")


def parse_walltime(text: str) -> float | None:
    """Seconds in [[[DD:]HH:]MM:]SS[.ms]; None for no limit."""
    if not re.fullmatch(r"([0-9]{1,9}:){0,3}[0-9]{1,12}(\.[0-9]+)?", text):
        raise InvalidInput(f"{text!r} is not a PBS time; write seconds, or HH:MM:SS")
    parts = reversed(text.split(":"))
    return sum(float(n) * s for n, s in zip(parts, (1, 60, 3600, 86_400), strict=False)) or None


def parse_size(text: str) -> int:
    """MiB, rounded up, in `8gb`, `512MB` or `2kw`. A bare number is bytes; a word has 8."""
    size = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?)([kmgtp]?)(i?b|w|)", text.lower())
    if not size:
        raise InvalidInput(f"{text!r} is not a PBS size; write it like 500mb or 8gb")
    unit = 1024.0 ** (" kmgtp".index(size[2] or " ") - 2)
    return math.ceil(float(size[1]) * unit * (8 if size[3] == "w" else 1))


class PbsResources:
    """Collects a script's resource lists. Memory per process may come before the CPUs."""

    def __init__(self, parsed: ParsedFile) -> None:
        self.parsed = parsed
        self._sizes: dict[str, tuple[int, int]] = {}  # MiB and line
        self._packed = False
        self._spread: tuple[int, int] | None = None  # chunks and line

    def read(self, text: str) -> None:
        for item in filter(None, text.split(",")):
            name, _, value = item.strip().partition("=")
            name = name.lower()
            if name == "nodes":
                self._nodes(value)
            elif name == "select":
                self._select(value)
            elif name == "place" and "pack" in value.split(":"):
                self._packed = True
            elif name == "wd":  # an extension that some sites have: start where qsub ran
                self.parsed.set(folder=".")
            else:
                self._resource(name, value)

    def finish(self) -> None:
        parsed = self.parsed
        if self._spread and not self._packed:
            chunks, line = self._spread
            each = {name: parsed.fields.get(name, 0) // chunks for name in ("cpus", "gpus")}
            with parsed.at(line):
                parsed.set(nodes=chunks, **each)
        cpus = parsed.fields.get("cpus", 1)
        for name in ("mem", "pmem", "vmem", "pvmem"):
            if name in self._sizes:
                mib, line = self._sizes[name]
                mib = mib * cpus if name[0] == "p" else -(-mib // parsed.fields.get("nodes", 1))
                with parsed.at(line):
                    parsed.set(memory_mib=mib or None)
                return

    def _resource(self, name: str, value: str, chunks: int = 1) -> None:
        parsed = self.parsed
        if name == "walltime":
            parsed.set(time_limit_s=parse_walltime(value))
        elif name in ("ncpus", "ppn", "procs"):
            parsed.set(cpus=chunks * parse_count(value))
        elif name in ("ngpus", "gpus"):
            parsed.set(gpus=chunks * parse_count(value, least=0))
        elif name in ("mem", "pmem", "vmem", "pvmem"):
            self._sizes[name] = (chunks * parse_size(value), parsed.line)
            if value.isdecimal() and 0 < int(value) < 2**20:
                raise InvalidInput(f"{name}={value} means {value} bytes; add a unit, such as mb")
        elif name in ("host", "vnode"):
            parsed.set(host=parse_word(value))
        elif name == "arch":
            self._arch(parse_word(value))
        elif name == "ompthreads":
            parsed.set(env={"OMP_NUM_THREADS": str(parse_count(value))})
        elif name == "feature":
            for feature in value.split(":"):
                parsed.wish("tag", feature.split("|"))
        elif name == "jobfs":
            parsed.ignore("the size of jobfs", "$PBS_JOBFS has whatever room the host's disk has")
        else:
            hint = suggestion(name, _KNOWN) if len(name) > 5 else ""
            parsed.ignore(f"the resource {name}", f"a pool has no such resource{hint}")

    def _arch(self, value: str) -> None:
        """A site defines these names. By default they are those of operating systems."""
        for system in _SYSTEMS:
            if value.lower().startswith(system):
                self.parsed.set(os=system)
                if machine := value[len(system) :].lstrip("-_0123456789."):
                    self.parsed.set(arch=machine)
                return
        self.parsed.set(arch=value)

    def _nodes(self, value: str) -> None:
        if "+" in value:
            raise InvalidInput(_UNLIKE_HOSTS)
        first, *properties = parse_word(value).split(":")
        if not first[:1].isdecimal():
            self.parsed.set(host=parse_word(first))
        elif parse_count(first) > 1:
            self.parsed.set(nodes=int(first))
        for item in filter(None, properties):
            name, equals, amount = item.partition("=")
            if equals:
                self._resource(name.lower(), amount)
            else:
                self.parsed.wish("tag", [item])

    def _select(self, value: str) -> None:
        if "+" in value:
            raise InvalidInput(_UNLIKE_HOSTS)
        items = parse_word(value).split(":")
        chunks = parse_count(items.pop(0)) if "=" not in items[0] else 1
        self._spread = (chunks, self.parsed.line) if chunks > 1 else None
        self.parsed.set(cpus=chunks)
        for item in filter(None, items):
            name, _, amount = item.partition("=")
            self._resource(name.lower(), amount, chunks)
