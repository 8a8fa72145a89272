"""The output formats of squeue and sinfo, the tables of sacct and sacctmgr, and Slurm's times."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from maxrm.cli.slurm.arguments import Arguments
from maxrm.model.errors import InvalidInput

T = TypeVar("T")


class Field(NamedTuple, Generic[T]):
    heading: str
    value: Callable[[T], Any]
    name: str = ""  # for --Format
    letter: str = ""  # for --format
    width: int = 10  # in a table; negative for text on the left
    order: Callable[[T], Any] | None = None  # for --sort, if that is not by the value
    may_overflow: bool = False  # a value that is too wide is not cut


class Layout(Generic[T]):
    """A --format such as `%.18i %j`, or a --Format such as `JobID:.18,Name`."""

    def __init__(self, given: Arguments, fields: Sequence[Field[T]], default: str) -> None:
        self._fields = fields
        self._parts: list[Field[T] | str] = []
        if "Format" in given:
            for item in given.listed("Format"):
                name, has_size, rest = item.partition(":")
                size, suffix = re.findall(r"(\.?[0-9]{0,4})(.*)", rest if has_size else "20")[0]
                self._parts += _sized(self._named(name), size), suffix
            return
        pieces = re.findall(r"%#?(\.?[0-9]{0,4})(.)|([^%]+)", given.value("format", default))
        for size, letter, text in pieces:
            is_text = text or letter == "%"
            self._parts.append(text or letter if is_text else _sized(self._lettered(letter), size))

    def shown(self) -> list[Field[T]]:
        return [part for part in self._parts if isinstance(part, Field)]

    def heading(self) -> str:
        return self._fill(lambda field: fitted(field.heading, field.width))

    def line(self, row: T) -> str:
        def text_of(field: Field[T]) -> str:
            text = fitted(field.value(row))
            overflows = field.may_overflow and len(text) > abs(field.width)
            return text if overflows else fitted(text, field.width)

        return self._fill(text_of)

    def sort(self, rows: list[T], keys: Sequence[str]) -> None:
        """Each key is a field's letter, with a `-` before it for the reverse order."""
        for key in reversed(keys):
            field = self._lettered(key.lstrip("+-#"))
            rows.sort(key=field.order or field.value, reverse=key.startswith("-"))

    def _named(self, name: str) -> Field[T]:
        for field in self._fields:
            if field.name == name.lower():
                return field
        raise InvalidInput(f"maxrm has no field {name}")

    def _lettered(self, letter: str) -> Field[T]:
        for field in self._fields:
            if letter and field.letter == letter:
                return field
        raise InvalidInput(f"maxrm has no field %{letter}")

    def _fill(self, text_of: Callable[[Field[T]], str]) -> str:
        return "".join(part if isinstance(part, str) else text_of(part) for part in self._parts)


def _sized(field: Field[T], size: str) -> Field[T]:
    width = int(size.lstrip(".") or 0)
    return field._replace(width=width if size.startswith(".") else -width)


def fitted(value: object, width: int = 0, cut_mark: str = "") -> str:
    text = "".join(char if char.isprintable() else "?" for char in str(value))
    if width and len(text) > abs(width):
        text = text[: abs(width) - len(cut_mark)] + cut_mark
    return text.rjust(width) if width > 0 else text.ljust(-width)


def print_table(
    rows: Iterable[T], names: Sequence[str], fields: Sequence[Field[T]], given: Arguments
) -> None:
    """A name may be shortened, and may have a width, as in `state%20`."""
    chosen = []
    for item in names:
        name, _, width = item.strip().lower().partition("%")
        found = [field for field in fields if name and field.heading.lower().startswith(name)]
        if not found or not re.fullmatch("(-?[0-9]{1,4})?", width):
            raise InvalidInput(f'Invalid field requested: "{item}"')
        field = min(found, key=lambda field: field.heading.lower() != name)
        chosen.append(field._replace(width=int(width)) if width else field)
    is_parsable = "parsable" in given or "parsable2" in given
    delimiter = given.value("delimiter", "|")

    def line(cells: Iterable[object]) -> str:
        if is_parsable:
            return delimiter.join(map(fitted, cells)) + delimiter * ("parsable" in given)
        return "".join(f"{fitted(c, f.width, '+')} " for c, f in zip(cells, chosen, strict=True))

    if "noheader" not in given:
        print(line(field.heading for field in chosen))
        if not is_parsable:
            print(line("-" * abs(field.width) for field in chosen))
    for row in rows:
        print(line(field.value(row) for field in chosen))


def moment(at: float | None, unknown: str = "Unknown") -> str:
    return unknown if at is None else time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(at))


def duration(seconds: float | None, *, short: bool = False) -> str:
    """`1-02:03:04`. With `short`, as squeue writes it: with no leading zeros."""
    if seconds is None:
        return "UNLIMITED"
    days, rest = divmod(int(seconds), 86_400)
    text = time.strftime("%H:%M:%S", time.gmtime(rest))
    if days:
        return f"{days}-{text}"
    return text.removeprefix("00:").removeprefix("0") if short else text
