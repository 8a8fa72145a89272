"""Finds the directives of a script, and splits them into options."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from maxrm.formats.jobs.reading import suggestion
from maxrm.model.errors import InvalidInput

_DIRECTIVE = re.compile(r"(\s*)#(SBATCH|PBS|MAXRM|BSUB|\$)(?=\s|-|$)(.*)", re.IGNORECASE)
_PIECE = re.compile(r"""(\s+)|'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.?)|([^\s'"\\#]+|.)""", re.DOTALL)


class Directive(NamedTuple):
    line: int
    mark: str  # SBATCH, PBS, MAXRM, BSUB or $
    text: str
    unread: str  # why its own system would ignore it, if it would


def find_directives(lines: list[str]) -> list[Directive]:
    found = []
    first_command = 0
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        match = _DIRECTIVE.match(line)
        if not match:
            if not first_command and _is_command(line, number):
                first_command = number
            continue
        mark, text, unread = match[2].upper(), match[3], ""
        if first_command:
            unread = f"it comes after the first command, on line {first_command}"
        elif match[2] != mark and mark != "MAXRM":
            unread = f"it must be written #{mark}"
        elif match[1] and mark == "SBATCH":
            unread = "it does not start in the first column"
        while mark == "PBS" and not unread and text.endswith("\\"):
            text = text[:-1] + next(numbered, (0, ""))[1]
        if text.strip().startswith("-") or (text.strip() and not unread and mark != "$"):
            found.append(Directive(number, mark, text, unread))
    return found


def _is_command(line: str, number: int) -> bool:
    # qsub lets the first line be a colon, as the oldest shells wanted.
    return line.strip()[:1] not in ("", "#") and not (number == 1 and line.startswith(":"))


def split_words(text: str, comment_anywhere: bool = False) -> list[str]:
    """Words with their quotes removed, up to a `#` that starts a word, or to any bare `#`."""
    words: list[str] = []
    between = True
    for piece in _PIECE.finditer(text):
        space, single, double, escaped, bare = piece.groups()
        if bare == "#" and (between or comment_anywhere):
            break
        if bare in ("'", '"'):
            raise InvalidInput(f"a {bare} is never closed")
        if not space:
            if between:
                words.append("")
            words[-1] += single or escaped or bare or re.sub(r'\\(["\\])', r"\1", double or "")
        between = bool(space)
    return words


def take_options(
    words: list[str], names: Mapping[str, str], letters: Mapping[str, str], abbreviated: bool = True
) -> Iterator[tuple[str, str]]:
    """Take options from the front of `words`, as getopt_long does, and yield names and values.

    `names` says what follows each: "=" a value, "?" a value only if attached, "" nothing.
    """
    while words and words[0].startswith("-") and words[0] not in ("-", "--"):
        word = words.pop(0)
        if word.startswith("--"):
            given, equals, value = word[2:].partition("=")
            name, attached = _long_name(given, names, abbreviated), bool(equals)
            if attached and not names[name]:
                raise InvalidInput(f"--{name} takes no value")
        else:
            if word[1] not in letters:
                hint = suggestion(word[1:].partition("=")[0], names, "--") if word[2:] else ""
                raise InvalidInput(f"there is no option {word[:2]}{hint}")
            name, value = letters[word[1]], word[2:]
            if value and not names[name]:
                words.insert(0, f"-{value}")
                value = ""
            attached = bool(value)
        if names[name] == "=" and not attached:
            if not words:
                raise InvalidInput(f"{word} needs a value")
            value = words.pop(0)
        yield name, value


def options_of(
    words: list[str], names: Mapping[str, str], letters: Mapping[str, str], abbreviated: bool = True
) -> list[tuple[str, str]]:
    """The options of a directive, which may hold nothing else."""
    options = list(take_options(words, names, letters, abbreviated))
    if words:
        hint = "put a # before a comment, quotes around a value with spaces, and no space around ="
        if words[0][:1] in ("\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}"):
            hint = "it starts with a typographic dash, where - belongs"
        raise InvalidInput(f"{words[0]!r} is not an option; {hint}")
    return options


def _long_name(given: str, names: Mapping[str, str], abbreviated: bool) -> str:
    if given in names:
        return given
    longer = sorted(name for name in names if abbreviated and given and name.startswith(given))
    if len(longer) == 1:
        return longer[0]
    if longer:
        raise InvalidInput(f"--{given} could be --{' or --'.join(longer)}; write it in full")
    raise InvalidInput(f"there is no option --{given}{suggestion(given, names, '--')}")
