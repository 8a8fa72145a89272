"""HTCondor's queue statement: how many jobs, and the variables of each."""

import glob
import os
import re
from collections.abc import Iterator

from maxrm.formats.jobs.condor.macros import evaluate
from maxrm.formats.jobs.text import output_of, read_text
from maxrm.model.errors import InvalidInput
from maxrm.model.spec import MAX_TASKS

_KEYWORD = re.compile(r"(?:^|(?<=\s))(in|from|matching)(?=[\s(\[]|$)", re.IGNORECASE)
_NAMES = re.compile(r"(?:(?<![\w.])[A-Za-z_][\w.]*[\s,]*)*$")


def read_queue(
    statement: str, following: Iterator[tuple[int, str]], queued: int
) -> list[dict[str, str]]:
    """The variables of each job of `queue STATEMENT`. A list may go on in the lines `following`."""
    keyword = _KEYWORD.search(statement)
    count_text, names, items = statement, ["item"], [(0, "")]
    if keyword:
        head = statement[: keyword.start()][:1000]
        listed = _NAMES.search(head)
        assert listed  # it can match nothing, at the end
        count_text = head[: listed.start()]
        names = listed[0].lower().replace(",", " ").split() or names
        items = _items(keyword[1].lower(), statement[keyword.end() :].strip(), following)
    count = int(evaluate(count_text.strip() or "1"))
    if count < 0:
        raise InvalidInput(f"cannot queue {count} jobs")
    if queued + count * len(items) > MAX_TASKS:
        raise InvalidInput(f"this makes more jobs than the limit of {MAX_TASKS}; split the file")
    jobs = []
    for row, item in items:
        values = _columns(item, names) if keyword else {}
        for step in range(count):
            jobs.append({"step": str(step), "row": str(row), "itemindex": str(row), **values})
    return jobs


def _columns(item: str, names: list[str]) -> dict[str, str]:
    """The last variable takes the rest of the item."""
    parts = re.split(r"\s*,\s*|\s+", item, maxsplit=len(names) - 1) if names[1:] else [item]
    return dict.fromkeys(names, "") | dict(zip(names, parts, strict=False))


def _items(keyword: str, text: str, following: Iterator[tuple[int, str]]) -> list[tuple[int, str]]:
    """The items that the slice selects, each with its place in the whole list."""
    wanted = (
        re.match(r"(files?|dirs?|any)(?=[\s(\[])\s*", text, re.I) if keyword == "matching" else None
    )
    text = text[wanted.end() :] if wanted else text
    part = slice(None)
    if cut := re.match(r"\[(-?[0-9]{1,9})?:(-?[0-9]{1,9})?(?::([1-9][0-9]{0,8})?)?\]\s*", text):
        part, text = slice(*(int(end) if end else None for end in cut.groups())), text[cut.end() :]
    if not text:
        raise InvalidInput(f"'queue ... {keyword}' names no items")
    if text.startswith("("):
        lines = _bracketed(text[1:], following)
    elif keyword != "from":
        lines = [text]
    elif text.endswith("|"):
        lines = output_of(text[:-1]).split("\n")
    else:
        lines = read_text(text).split("\n")
    items = [line.strip() for line in lines if line.strip()]
    if keyword != "from":
        items = " ".join(items).replace(",", " ").split()
    if keyword == "matching":
        items = _matches(items, wanted[1][0].lower() if wanted else "a")
    return list(enumerate(items))[part]


def _bracketed(first: str, following: Iterator[tuple[int, str]]) -> list[str]:
    if first.endswith(")"):
        return [first[:-1]]
    lines = [first]
    for _, line in following:
        if line.lstrip().startswith(")"):
            return lines
        if not line.lstrip().startswith("#"):
            lines.append(line)
    raise InvalidInput("the list is never closed; end it with a line that starts with )")


def _matches(patterns: list[str], kind: str) -> list[str]:
    test = {"f": os.path.isfile, "d": os.path.isdir, "a": os.path.exists}[kind]
    paths = (path for pattern in patterns for path in sorted(glob.glob(pattern)) if test(path))
    return list(dict.fromkeys(os.path.join(p, "") if os.path.isdir(p) else p for p in paths))
