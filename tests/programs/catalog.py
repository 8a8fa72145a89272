"""Finds the programs of the set: those in `cases`, and those in ../shared/programs."""

from dataclasses import dataclass
from pathlib import Path

CASES = Path(__file__).with_name("cases")
SHARED = Path(__file__).parents[3] / "shared/programs"


@dataclass(frozen=True)
class Program:
    """A script that prints READY, works for some seconds, and ends with a CHECKSUM line."""

    path: Path

    @property
    def name(self):
        return self.path.stem

    @property
    def needs(self):
        """What its second line says that it needs, or None if it has no such line."""
        lines = self.path.read_text().splitlines()[1:2]
        if lines and lines[0].startswith("# needs:"):
            return lines[0].removeprefix("# needs:").strip()
        return None


def all_files():
    """The programs, and the source files that they build."""
    return [path for folder in (SHARED, CASES) for path in folder.glob("*.*") if path.is_file()]


def all_programs():
    """Every program, in order of name."""
    programs = [program for program in map(Program, all_files()) if program.needs]
    return sorted(programs, key=lambda program: program.name)


def find_program(name):
    """The program with this name, which may include its suffix. Raises LookupError if none has."""
    programs = all_programs()
    for program in programs:
        if name in (program.name, program.path.name):
            return program
    known = ", ".join(program.name for program in programs)
    raise LookupError(f"there is no program {name!r}; there are {known}")
