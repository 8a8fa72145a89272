"""Collects a job file's fields, and the warnings and errors that name their line."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

from maxrm.model.errors import InvalidInput
from maxrm.model.options.flags import Fields, merge
from maxrm.model.spec_checks import check_range

WishKind = Literal["queue", "tag", "resource", "hosts"]  # "hosts": its tasks may be spread


class Wish(NamedTuple):
    """A partition or feature that a file asks for. It applies only if the pool has one so named.

    The name stays because `JobFile.wishes` is public.
    """

    kind: WishKind
    names: tuple[str, ...]  # any one will do
    place: str

    def warning(self, known: bool = True) -> str:
        if self.kind == "hosts":
            return f"{self.place}: its tasks go to several hosts if none has room for them all"
        wanted = f"{self.kind} {' or '.join(self.names)}"
        if known:
            return f"{self.place}: ignored, for the pool has no {wanted}"
        return f"{self.place}: ignored, unless the pool has a {wanted}"


class ParsedFile:
    """What has been read of one file so far. `line` is the number of the current line."""

    def __init__(self, name: str, for_cluster: bool = False) -> None:
        self.name = name
        self.for_cluster = for_cluster  # a Slurm will get the script, and read it for itself
        self.is_strict = False  # as for sbatch, what cannot be honoured is refused
        self.line = 0
        self.other_places: list[str] = []  # of what is not in the file; these are the lines below 0
        self.fields: Fields = {}
        self.wishes: list[Wish] = []
        self._warnings: dict[int, dict[str, None]] = {}

    @property
    def place(self) -> str:
        return self._place(self.line)

    def line_for(self, place: str) -> int:
        self.other_places.append(place)
        return -len(self.other_places)

    def _place(self, line: int) -> str:
        if line < 0:
            return self.other_places[-1 - line]
        return f"{self.name}, line {line}" if line else f"the words after {self.name}"

    @property
    def warnings(self) -> tuple[str, ...]:
        """One for each line that has any, in the file's order."""
        return tuple(
            f"{self._place(line)}: {'; '.join(messages)}"
            for line, messages in sorted(self._warnings.items())
        )

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Make this the current line, and add its place to the message of an InvalidInput."""
        self.line = line
        try:
            yield
        except InvalidInput as error:
            cause = str(error).removeprefix(f"{self.place}: ")  # an included line has that already
            raise InvalidInput(f"{self.place}: {cause}", error.field) from None

    def set(self, **fields: Any) -> None:
        for field, value in fields.items():
            check_range(field, value)
        merge(self.fields, fields)

    def warn(self, message: str) -> None:
        self._warnings.setdefault(self.line, {})[message] = None

    def ignore(self, what: str, why: str = "it does not apply to a pool of workstations") -> None:
        if self.is_strict:
            raise InvalidInput(f"{what} cannot be honoured, for {why}")
        if not self.for_cluster:
            self.warn(f"{what} is ignored, for {why}")

    def wish(self, kind: WishKind, names: Iterable[str]) -> None:
        if kind == "queue":
            self.wishes = [wish for wish in self.wishes if wish.kind != "queue"]
        if not self.for_cluster:
            self.wishes.append(Wish(kind, tuple(names), self.place))

    def use(self, uses: dict[str, int]) -> None:
        self.set(uses=uses)
        for name in uses:
            self.wish("resource", [name])

    def set_priority(self, priority: int) -> None:
        within = max(-1000, min(priority, 1000))
        if within != priority:
            self.warn(f"the priority {priority} is taken as {within}, the most that maxrm has")
        self.set(priority=within)


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    near = get_close_matches(word.lower(), list(known), n=1)
    return f"; did you mean {prefix}{near[0]}?" if near else ""
