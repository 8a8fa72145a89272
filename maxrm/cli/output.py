"""How every verb prints: results on stdout, and all else on stderr."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import click

from maxrm.model.units import format_moment

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_NUMBERS = (int, float)


def printable(text: str) -> str:
    """Escape control characters and undecodable bytes, so that text cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escaped(char) for char in text)


def _escaped(char: str) -> str:
    return f"\\x{ord(char) - 0xDC00:02x}" if "\udc80" <= char <= "\udcff" else ascii(char)[1:-1]


def print_message(message: str) -> None:
    """Print an error or a remark on stderr, after "maxrm:"."""
    print("maxrm:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def warn(message: str) -> None:
    print_message(f"warning: {message}")


def jsonable(value: Any) -> Any:
    """Plain data with every field of every Struct; keys that end in `_at` become ISO 8601."""
    if fields := getattr(value, "__struct_fields__", None):
        value = dict(zip(fields, map(value.__getattribute__, fields), strict=True))
    if isinstance(value, dict):
        return {
            key: item if item is None or type(item) is str else _entry(key, item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    return value


def _entry(key: object, value: object) -> Any:
    if not isinstance(value, _NUMBERS):
        return jsonable(value)
    return format_moment(value) if isinstance(key, str) and key.endswith("_at") else value


def print_json(value: Any) -> None:
    print_plain_json(jsonable(value))


def print_plain_json(value: Any) -> None:
    """Print a value that `jsonable` has converted already."""
    print(_json_text(value, indent=2 if sys.stdout.isatty() else 0))


def print_json_list(parts: Iterable[list[Any]]) -> None:
    """As `print_plain_json` of the parts joined. Each is encoded as it comes, and then freed."""
    if sys.stdout.isatty():
        print_plain_json([item for part in parts for item in part])
        return
    texts = [_json_text(part)[1:-1] for part in parts if part]
    for at, text in enumerate(texts):
        sys.stdout.write(", " if at else "[")
        sys.stdout.write(text)
    print("]" if texts else "[]")


def _json_text(value: Any, indent: int = 0) -> str:
    """What `json.dumps` gives. msgspec is several times faster, but escapes only ASCII."""
    import json

    import msgspec

    with suppress(UnicodeError):
        return msgspec.json.format(msgspec.json.encode(value), indent=indent).decode("ascii")
    return json.dumps(value, indent=indent or None)


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Aligned columns, in which None shows as a dash."""
    lines = [list(headings)]
    lines += [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    import os

    texts = table_lines(headings, rows)
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        texts[0] = click.style(texts[0], bold=True)
    print("\n".join(texts))
