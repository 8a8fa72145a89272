"""The values of HTCondor submit commands. The rules are those of condor_submit(1)."""

import math
import re
from itertools import islice, product

from maxrm.formats.jobs.condor.macros import evaluate
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flags import Fields, merge
from maxrm.model.spec import Alternative
from maxrm.model.spec_checks import MOST_ALTERNATIVES

_ARCHITECTURES = {"intel": "i686"}
_SYSTEMS = {"osx": "darwin", "macos": "darwin"}
_CLAUSE = re.compile(
    r"(?:target\.)?(\w+)\s*(?:(==|=\?=|!=|=!=|>=|>|isnt\b|is\b)\s*(\"[^\"]*\"|[\w.]+|[-+*/\d\s()]+))?",
    re.IGNORECASE,
)
_EQUAL, _UNEQUAL = ("==", "=?=", "is"), ("!=", "=!=", "isnt")


def parse_arguments(text: str) -> list[str]:
    """The words of either syntax: the new one is within double quotes."""
    if text.startswith('"'):
        return _quoted_words(text)
    if re.search(r'(?<!\\)"', text):
        raise InvalidInput('write a double quote as \\", or put the whole value in double quotes')
    return re.findall(r"[^ \t]+", text.replace('\\"', '"'))


def _quoted_words(text: str) -> list[str]:
    whole = re.fullmatch(r'"((?:[^"]|"")*)"', text)
    if not whole:
        raise InvalidInput(
            'the value must end with its closing "; write a double quote within as ""'
        )
    inside = whole[1].replace('""', '"')
    if inside.count("'") % 2:
        raise InvalidInput("a ' is never closed; within single quotes, write one as ''")
    return [
        re.sub(r"'((?:[^']|'')*)'", lambda quoted: quoted[1].replace("''", "'"), word)
        for word in re.findall(r"(?:[^ \t']|'[^']*')+", inside)
    ]


def parse_environment(text: str) -> dict[str, str]:
    """The variables of either syntax: the old one has semicolons between them."""
    entries = _quoted_words(text) if text.startswith('"') else text.split(";")
    variables = {}
    for entry in filter(str.strip, entries):
        key, equals, value = entry.lstrip().partition("=")
        if not key or not equals:
            raise InvalidInput(f"{entry!r} does not set a variable; write it like NAME=value")
        variables[key] = value
    return variables


def parse_memory(text: str) -> int:
    """MiB in `2 GB`, `512M` or `2 * 1024`."""
    size = re.fullmatch(r"(.*[0-9).])\s*([kmgt])(?:i?b)?", text, re.IGNORECASE)
    number, unit = (size[1], size[2].lower()) if size else (text, "m")
    return math.ceil(evaluate(number) * 1024.0 ** ("kmgt".index(unit) - 1))


def parse_bool(text: str) -> bool:
    if text.lower() not in ("true", "false", "yes", "no", "t", "f", "1", "0"):
        raise InvalidInput(f"{text!r} is neither true nor false")
    return text.lower()[0] in "ty1"


def parse_files(text: str) -> tuple[str, ...]:
    files = tuple(filter(None, (name.strip() for name in text.strip('"').split(","))))
    for name in files:
        if re.match(r"[\w+]+://", name):
            raise InvalidInput(f"maxrm cannot transfer the URL {name}; fetch it in the job")
    return files


def parse_remaps(text: str) -> dict[str, str]:
    """The new places in `"a = b; c = d/e"`. A backslash keeps a ; or = within a name."""
    remaps = {}
    for item in filter(str.strip, re.split(r"(?<!\\);", text.strip('"'))):
        name, *place = (re.sub(r"\\([;=])", r"\1", x.strip()) for x in re.split(r"(?<!\\)=", item))
        if not (name and len(place) == 1 and place[0]):
            raise InvalidInput(f"{item.strip()!r} does not rename a file; write it as OLD = NEW")
        if re.match(r"[\w+]+://", place[0]):
            raise InvalidInput(f"maxrm cannot send a result to the URL {place[0]}")
        remaps[name] = place[0]
    return remaps


def parse_requirements(text: str) -> tuple[Fields, list[str]]:
    """The fields of simple tests joined by && and ||, and the tests on things that a pool lacks."""
    ignored: list[str] = []
    choices = _choices(text, ignored)
    if len(choices) == 1 or not all(choices):
        return choices[0] if len(choices) == 1 else {}, ignored
    # The submitter's own system would otherwise be required as well.
    open_fields = {name: "any" for name in ("os", "arch") if any(name in each for each in choices)}
    return open_fields | {"alternatives": tuple(Alternative(**each) for each in choices)}, ignored


def _choices(text: str, ignored: list[str]) -> list[Fields]:
    """The sets of fields of which a host must meet one."""
    if len(either := _split(text, "||")) > 1:
        return [choice for part in either for choice in _choices(part, ignored)]
    if len(both := _split(text, "&&")) == 1:
        return [_clause(both[0], ignored)]
    choices: list[Fields] = [{}]
    for part in both:
        pairs = list(islice(product(choices, _choices(part, ignored)), MOST_ALTERNATIVES + 1))
        if len(pairs) > MOST_ALTERNATIVES:
            raise InvalidInput(f"the requirements have over {MOST_ALTERNATIVES} alternatives")
        choices = [dict(before) for before, _ in pairs]
        for choice, (_, more) in zip(choices, pairs, strict=True):
            merge(choice, more)
    return choices


def _clause(clause: str, ignored: list[str]) -> Fields:
    test = _CLAUSE.fullmatch(clause)
    if not test:
        raise InvalidInput(
            f"maxrm cannot honour the requirement {clause!r}; it reads tests of OpSys, Arch, "
            "Machine, Memory, Cpus and GPUs, joined by && and ||"
        )
    found = _requirement(test[1].lower(), (test[2] or "").lower(), (test[3] or "").strip('"'))
    if found is None:
        ignored.append(clause)
    return found or {}


def _requirement(name: str, relation: str, value: str) -> Fields | None:
    amounts = {"memory": "memory_mib", "cpus": "cpus", "gpus": "gpus"}
    if name == "true" and not relation:
        return {}
    if name == "opsys" and relation in _EQUAL:
        return {"os": _SYSTEMS.get(value.lower(), value.lower())}
    if name == "arch" and relation in _EQUAL:
        return {"arch": _ARCHITECTURES.get(value.lower(), value.lower())}
    if name == "machine" and relation in _EQUAL + _UNEQUAL:
        return {"host": value} if relation in _EQUAL else {"exclude": (value,)}
    if name in amounts and relation in (">=", ">"):
        if value.lower().removeprefix("my.").startswith("request"):
            return {}
        return {amounts[name]: math.ceil(evaluate(value)) + (relation == ">")}
    if name in ("opsys", "arch", "machine", "false", *amounts):
        raise InvalidInput(f"maxrm cannot honour the requirement {name} {relation} {value}".strip())
    return None


def _split(text: str, operator: str, depth: int = 0) -> list[str]:
    """The operands of the operator, at any depth of brackets, without their own brackets."""
    parts, level = [""], 0
    for token in re.findall(r'"[^"]*"|&&|\|\||.', text.strip(), re.DOTALL):
        level += {"(": 1, ")": -1}.get(token, 0)
        if token == operator and not level:
            parts.append("")
        else:
            parts[-1] += token
    if len(parts) > 1:
        return [operand for part in parts for operand in _split(part, operator, depth + 1)]
    if depth < 50 and _is_bracketed(parts[0]):
        return _split(parts[0][1:-1], operator, depth + 1)
    return parts


def _is_bracketed(text: str) -> bool:
    level = 0
    for index, char in enumerate(text):
        level += {"(": 1, ")": -1}.get(char, 0)
        if not level:
            return index == len(text) - 1 and index > 0
    return False
