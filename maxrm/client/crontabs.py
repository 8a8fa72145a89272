"""Turns a crontab into cron entries whose jobs start as cron would start them."""

import os
import re
from shutil import which
from typing import Any, NamedTuple

from msgspec import Struct

from maxrm.client.cron import complete_cron_spec
from maxrm.formats import crontab
from maxrm.formats.jobs.text import read_text
from maxrm.model.cron import CronSpec, Missed, Overlap
from maxrm.model.errors import InvalidInput
from maxrm.model.platforms import require_unix
from maxrm.model.spec import JobSpec
from maxrm.system.accounts import account_name

# The shell, its line and the input are arguments, so that none of them is read as code here.
_SHELL_WORDS = (
    "cd",
    "source",
    "exec",
    "export",
    "command",
    "eval",
    "if",
    "for",
    "while",
    "time",
    "umask",
    "ulimit",
)
_WITH_INPUT = ("/bin/sh", "-c", 'printf %s "$3" | "$1" -c "$2"', "cron")


class CrontabEntry(Struct, frozen=True):
    line: int
    user: str
    spec: CronSpec
    input: str | None  # what the job's command pipes to the line's standard input
    importable: bool  # another user's line is not, as every job runs as its submitter


class CrontabFile(NamedTuple):
    entries: tuple[CrontabEntry, ...]
    warnings: tuple[str, ...]  # each names its line


def read_crontab(
    path: str | os.PathLike[str],
    *,
    system: bool = False,
    as_me: bool = False,
    zone: str | None = None,
    missed: Missed = "skip",
    overlap: Overlap = "allow",
    **fields: Any,
) -> CrontabFile:
    """Read a crontab, with no pool. Raises InvalidInput, naming each wrong line.

    `system` expects the user column, and `as_me` takes other users' lines too. `zone` applies
    without a CRON_TZ, and `fields` of JobSpec apply to every job.
    """
    require_unix("importing a crontab")
    path = os.fspath(path)
    name, me = "stdin" if path == "-" else path, account_name()
    read = crontab.read_crontab(read_text(path), name, system=system)
    entries, remarks = [], [(remark.line, remark.text) for remark in read.remarks]
    for line in read.lines:
        job = _job(line, me, fields)
        spec = CronSpec(
            expression=line.expression,
            job=job,
            zone=line.zone or zone,
            missed=missed,
            overlap=overlap,
        )
        try:
            spec = complete_cron_spec(spec)
        except InvalidInput as error:
            raise InvalidInput(f"{name}, line {line.line}: {error}", error.field) from None
        importable = as_me or line.user in (None, me)
        entries.append(CrontabEntry(line.line, line.user or me, spec, line.input, importable))
        if not importable:
            text = f"it is left out, as it is {line.user}'s; import it as them, or give --as-me"
            remarks.append((line.line, text))
        elif not system and _begins_with_a_user(line.text, line.variables.get("PATH", "")):
            remarks.append(
                (line.line, "its command seems to begin with a user; did you mean --system?")
            )
    warnings = tuple(f"{name}, line {number}: {text}" for number, text in sorted(remarks))
    return CrontabFile(tuple(entries), warnings)


def _job(line: crontab.CrontabLine, me: str, fields: dict[str, Any]) -> JobSpec:
    home, shell = os.path.expanduser("~"), line.variables.get("SHELL") or "/bin/sh"
    variables = {key: value for key, value in line.variables.items() if key != "LOGNAME"}
    variables |= fields.get("env", {})
    has_input = line.input is not None
    job: dict[str, Any] = {
        "name": _program(line.text),
        "command": (*_WITH_INPUT, shell, line.text, line.input)
        if has_input
        else (shell, "-c", line.text),
        "environment": {
            "HOME": home,
            "LOGNAME": me,
            "USER": me,
            "PATH": "/usr/bin:/bin",
            "SHELL": shell,
        },
        "folder": variables.get("HOME") or home,
    }
    merged: dict[str, Any] = job | fields | {"env": variables}
    return JobSpec(**merged)


def _program(text: str) -> str:
    """A name for the job: the first word that says what the line is for."""
    text = re.sub(r"^\s*cd\s+\S+\s*(&&|;)", "", text)
    words = (word.strip("({'\";") for word in text.split() if "=" not in word)
    return os.path.basename(next(filter(None, words), "")) or "cron"


def _begins_with_a_user(text: str, path: str) -> bool:
    """The user may have no account here, so any plain word that is no command counts."""
    first, *rest = text.split()
    is_word = re.fullmatch(r"[a-z_][\w.-]*", first) and first not in _SHELL_WORDS
    is_command_next = rest and (
        re.match(r"[/~$(\[]|\./", rest[0]) or rest[0] in _SHELL_WORDS or which(rest[0])
    )
    return bool(is_word and is_command_next and not (which(first) or which(first, path=path)))
