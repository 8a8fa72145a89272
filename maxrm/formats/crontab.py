"""Reads crontabs by the rules of crontab(5), as Debian's cron and cronie have them."""

import re
from collections.abc import Iterable
from zlib import crc32

from msgspec import Struct

from maxrm.model.errors import InvalidInput
from maxrm.model.options.cron_syntax import find_zone, plain_expression

_SETTING = re.compile(r"""(?:"([^"=]+)"|'([^'=]+)'|([^\s=]+))\s*=\s*(.*)""")
_FIELD_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_MAX_ERRORS = 10
_NOT_HONOURED = {
    "MAILTO": "no mail is sent; see the output with 'maxrm logs'",
    "RANDOM_DELAY": "runs are not delayed",
}


class CrontabLine(Struct, frozen=True, kw_only=True):
    """A line that runs a command, with the settings that come before it."""

    line: int
    expression: str
    zone: str | None  # from CRON_TZ
    user: str | None  # only in a system crontab
    text: str  # for the shell
    input: str | None  # what follows the first %
    variables: dict[str, str]


class CrontabWarning(Struct, frozen=True):
    line: int
    text: str


class Crontab(Struct):
    lines: list[CrontabLine] = []
    remarks: list[CrontabWarning] = []  # on what cannot be honoured


def read_crontab(text: str, name: str, *, system: bool = False) -> Crontab:
    """With `system`, a user follows the times. Raises InvalidInput, naming each wrong line."""
    if "\0" in text:
        raise InvalidInput(f"{name} is not a crontab: it holds NUL bytes")
    crontab, errors = Crontab(), []
    variables: dict[str, str] = {}
    for number, written in enumerate(text.split("\n"), 1):
        line = written.removesuffix("\r").lstrip().lstrip("\ufeff")
        if not line or line.startswith("#"):
            continue
        try:
            if setting := _SETTING.fullmatch(line):
                _set(crontab, number, setting, variables)
            else:
                _add(crontab, number, line, variables, system)
        except InvalidInput as error:
            errors.append(f"{name}, line {number}: {error}")
    if errors:
        more = [f"and {len(errors) - _MAX_ERRORS} more lines"] * (len(errors) > _MAX_ERRORS)
        raise InvalidInput("\n".join(errors[:_MAX_ERRORS] + more))
    return crontab


def _set(crontab: Crontab, number: int, setting: re.Match[str], variables: dict[str, str]) -> None:
    key, value = setting[1] or setting[2] or setting[3], setting[4].rstrip()
    if len(value) > 1 and value[0] in "'\"" and value[-1] == value[0]:
        value = value[1:-1]
    elif value.startswith(("'", '"')):
        raise InvalidInput(f"the quotes of {key} must close, with nothing after them")
    if key == "CRON_TZ" and value:
        value = find_zone(value).key
    if value and key in _NOT_HONOURED:
        crontab.remarks.append(
            CrontabWarning(number, f"{key} is not honoured: {_NOT_HONOURED[key]}")
        )
    variables[key] = value


def _add(crontab: Crontab, number: int, line: str, variables: dict[str, str], system: bool) -> None:
    line = line.removeprefix("-")  # asks cronie not to log the line
    count = 1 if line.startswith("@") else 5
    words = line.split(None, count + system)
    if words and words[0].lower() == "@reboot":
        crontab.remarks.append(
            CrontabWarning(number, "@reboot is left out, as a pool does not boot")
        )
        return
    if len(words) <= count + system:
        wanted = "five time fields or a name like @daily, " + "a user, " * system + "and a command"
        raise InvalidInput(f"it is neither NAME=value nor {wanted}")
    expression = " ".join(_without_random_ranges(words[:count], line))
    plain_expression(expression)
    # Options of cronie and OpenBSD: mail only on failure, do not log, and run one at a time.
    options = re.match(r"(?:-[nqs]+\s+)*", words[-1])
    if options and "s" in options[0]:
        remark = "-s is not honoured; import it with --overlap skip"
        crontab.remarks.append(CrontabWarning(number, remark))
    text, input = _split_input(words[-1][options.end() if options else 0 :])
    if not text.strip():
        raise InvalidInput("it has no command before the %")
    if re.match(r"[*?](\s|/\d)", text):
        raise InvalidInput("it has six time fields, and a crontab takes five")
    if input is not None and _is_cut_short(text):
        remark = "its command ends at the %, as in cron; write \\% for a percent sign"
        crontab.remarks.append(CrontabWarning(number, remark))
    crontab.lines.append(
        CrontabLine(
            line=number,
            expression=expression,
            zone=variables.get("CRON_TZ") or None,
            user=words[count] if system else None,
            text=text.rstrip() if not text.rstrip().endswith("\\") else text,
            input=input,
            variables=dict(variables),
        )
    )


def _without_random_ranges(fields: list[str], line: str) -> Iterable[str]:
    """Replace each random range such as `6~15` by one value. A line always gets the same one."""
    draw = crc32(line.rstrip().encode("utf-8", "surrogateescape"))
    for field, (least, most) in zip(fields, _FIELD_RANGES, strict=False):
        terms = field.split(",")
        for index, term in enumerate(terms):
            if ends := re.fullmatch(r"([0-9]{0,2})~([0-9]{0,2})", term):
                values = range(int(ends[1] or least), int(ends[2] or most) + 1)
                terms[index] = str(values[draw % len(values)]) if values else term
        yield ",".join(terms)


def _split_input(command: str) -> tuple[str, str | None]:
    r"""The first % begins standard input, and each later one is a line end. \% is a plain %.

    Debian's cron also makes one backslash of two, but only before the input.
    """
    end = next((m.start() for m in re.finditer(r"\\.|%", command) if m[0] == "%"), len(command))
    text = re.sub(r"\\([\\%])", r"\1", command[:end])
    input = re.sub(r"\\?%", lambda m: "\n" if m[0] == "%" else "%", command[end + 1 :])
    return text, input.removesuffix("\n") + "\n" if input else None


def _is_cut_short(text: str) -> bool:
    """Whether the command seems to have been cut at a %, as `date +%F` is."""
    unclosed = any(text.count(quote) % 2 for quote in "'\"`") or text.count("(") > text.count(")")
    return unclosed or text.endswith("+")
