"""Fills values into a job's text, and refuses before the result would grow too large."""

import re
from collections.abc import Callable

from maxrm.model.errors import InvalidInput

MAX_CHARACTERS = 4 * 2**20  # of one task's command, paths and variables together
MAX_PLACEHOLDERS = 4_096  # in one path pattern; no path that Linux takes is longer than this


class TooLarge(InvalidInput):
    """A job's text would be over the limit once its placeholders are filled in."""


def check_size(characters: int, field: str) -> None:
    if characters > MAX_CHARACTERS:
        raise TooLarge(
            "with its placeholders filled in, a task's command, paths and variables would be over "
            f"the limit of {MAX_CHARACTERS} characters; pass long text in a file",
            field,
        )


def substitute(pattern: str, value_of: Callable[[re.Match[str]], str], path: str) -> str:
    """As `re.sub`, but it raises TooLarge before the pieces are joined."""
    size, count = len(path), 0

    def counted(match: re.Match[str]) -> str:
        nonlocal size, count
        value = value_of(match)
        size, count = size + len(value) - len(match[0]), count + 1
        check_size(size, "output")
        if count > MAX_PLACEHOLDERS:
            raise TooLarge(f"a path has over {MAX_PLACEHOLDERS} placeholders", "output")
        return value

    return re.sub(pattern, counted, path)
