"""Logs in the Standard Workload Format: a job a line, in 18 numeric fields, with -1 for unknown."""

import re
from os import PathLike
from pathlib import Path

from maxrm.formats.compressed_text import read_compressed_text
from maxrm.model.errors import InvalidInput
from maxrm.model.pools.simulation import LoggedJob, Workload

_FIELDS = 18
_LARGEST = 4e9


def read_swf(path: str | PathLike[str]) -> Workload:
    """Raises InvalidInput, which names the line at fault."""
    try:
        return _read(read_compressed_text(Path(path)))
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def _read(text: str) -> Workload:
    jobs, skipped = [], 0
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.partition(";")[0].split()):
            continue
        if job := _job(number, words):
            jobs.append(job)
        else:
            skipped += 1
    if not jobs:
        raise InvalidInput("it holds no job that ran; is it in the Standard Workload Format?")
    size = re.search(r"^\s*;\s*MaxProcs\s*:\s*([0-9]{1,9})\b", text, re.MULTILINE | re.IGNORECASE)
    jobs.sort(key=lambda job: job.submitted_s)
    return Workload(jobs, int(size[1]) if size else None, skipped)


def _job(line: int, words: list[str]) -> LoggedJob | None:
    if len(words) != _FIELDS:
        raise InvalidInput(
            f"line {line} has {len(words)} fields; the Standard Workload Format has {_FIELDS}, "
            "with spaces between them"
        )
    fields = [_number(line, column, word) for column, word in enumerate(words, 1)]
    _, submitted_s, _, run_s, given, _, _, asked, limit_s, _, status, user, _, program = fields[:14]
    cpus = asked if asked > 0 else given
    is_part = status in (2, 3, 4)  # of a job that also has a line for its whole
    if min(submitted_s, run_s) < 0 or cpus < 1 or is_part:
        return None
    return LoggedJob(
        submitted_s,
        run_s,
        int(cpus),
        max(limit_s, run_s) if limit_s > 0 else None,
        f"user{user:.0f}",
        (_in_letters(program),),
    )


def _number(line: int, column: int, word: str) -> float:
    try:
        if abs(value := float(word)) < _LARGEST:
            return value
    except ValueError:
        pass
    raise InvalidInput(f"line {line}, field {column}: {word[:30]!r} is not a number below 4e9")


def _in_letters(program: float) -> str:
    """Spell the number in letters, since names that differ only in digits count as one program."""
    return f"program{program:.0f}".translate(str.maketrans("0123456789", "abcdefghij"))
