"""The output formats of squeue and sinfo, and the tables of sacct and sacctmgr."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from maxrm.cli.slurm.arguments import Arguments
from maxrm.model.errors import InvalidInput

T = TypeVar("T")


class Field(NamedTuple, Generic[T]):
    heading: str
    value: Callable[[T], object]
    name: str = ""  # for --Format
    width: int = 10  # in a table; negative for text on the left


class Layout(Generic[T]):
    """A --format such as `%.18i %j`, or a --Format such as `JobID:.18,Name`."""

    def __init__(self, given: Arguments, fields: Mapping[str, Field[T]], default: str) -> None:
        self._fields, self._text = fields, given.value("format", default)
        if "Format" in given:
            self._text = "".join(map(self._as_letter, given.listed("Format")))

    def heading(self) -> str:
        return self._fill(lambda field: field.heading)

    def line(self, row: T) -> str:
        return self._fill(lambda field: field.value(row))

    def uses(self, letter: str) -> bool:
        return re.search(rf"%[.#]?[0-9]*{letter}", self._text) is not None

    def _as_letter(self, item: str) -> str:
        name, has_size, size = item.partition(":")
        letters = {field.name: letter for letter, field in self._fields.items()}
        if name.lower() not in letters:
            raise InvalidInput(f"maxrm has no field {name}")
        width, suffix = re.findall(r"(\.?[0-9]*)(.*)", size if has_size else "20")[0]
        return f"%{width}{letters[name.lower()]}{suffix}"

    def _fill(self, text_of: Callable[[Field[T]], object]) -> str:
        def filled(found: re.Match[str]) -> str:
            if found[3] not in self._fields:
                raise InvalidInput(f"maxrm has no field %{found[3]}")
            width = int(found[2] or 0)
            return fitted(text_of(self._fields[found[3]]), width if found[1] else -width)

        return re.sub(r"%#?(\.?)([0-9]{0,4})(.)", filled, self._text)


def fitted(value: object, width: int, cut_mark: str = "") -> str:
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
    is_parsable, delimiter = (
        "parsable" in given or "parsable2" in given,
        given.value("delimiter", "|"),
    )

    def line(cells: Iterable[object]) -> str:
        if is_parsable:
            return delimiter.join(fitted(c, 0) for c in cells) + delimiter * ("parsable" in given)
        return "".join(f"{fitted(c, f.width, '+')} " for c, f in zip(cells, chosen, strict=True))

    if "noheader" not in given:
        print(line(field.heading for field in chosen))
        if not is_parsable:
            print(line("-" * abs(field.width) for field in chosen))
    for row in rows:
        print(line(field.value(row) for field in chosen))
