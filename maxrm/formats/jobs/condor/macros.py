"""The macros and the arithmetic of HTCondor submit files."""

import ast
import operator
import os
import re
from collections.abc import Callable
from typing import Any

from maxrm.model.errors import InvalidInput
from maxrm.model.tasks.dialects import CONDOR_CLUSTER

_START = re.compile(r"\$(\$|[A-Za-z_]*)\(")
_MAX_DEPTH = 40
_MAX_STEPS = 20_000
_MAX_CHARACTERS = 1 << 20
_NOT_FILLED = {"dollar": "$", "cluster": CONDOR_CLUSTER, "clusterid": CONDOR_CLUSTER}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: int(a / b) if isinstance(a + b, int) else a / b,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


class Macros:
    """The definitions so far, by lower-case name. They are filled in only when a job is queued."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.values: dict[str, str] = {}
        self.automatic: dict[str, str] = {}  # the current job's process number and item
        self.used: set[str] = set()
        self._warn = warn
        self._steps = 0

    def define(self, name: str, value: str) -> None:
        """A definition that names itself means the value that it replaces."""
        before = self.values.get(name)
        self.values[name] = re.sub(
            rf"(?<!\$)\$\({re.escape(name)}(?::([^()]*))?\)",
            lambda match: (match[1] or "") if before is None else before,
            value,
            flags=re.IGNORECASE,
        )
        _check_length(self.values[name])

    def expand(self, text: str, depth: int = 0) -> str:
        if "$" not in text:
            return text
        self._steps = self._steps + 1 if depth else 0
        if depth > _MAX_DEPTH or self._steps > _MAX_STEPS:
            raise InvalidInput("the macros refer to each other without end")
        done, position = "", 0
        while (start := _START.search(text, position)) and (end := _closing(text, start.end())):
            done += text[position : start.start()]
            done += self._call(start[1], text[start.end() : end], depth + 1)
            _check_length(done)
            position = end + 1
        return done + text[position:]

    def _value(self, name: str, depth: int) -> str | None:
        name = name.strip().lower()
        self.used.add(name)
        if name in _NOT_FILLED:
            return _NOT_FILLED[name]
        value = self.automatic.get(name, self.values.get(name))
        return None if value is None else self.expand(value, depth)

    def _call(self, function: str, inside: str, depth: int) -> str:
        if not function:
            return self._macro(inside, depth)
        body = self.expand(inside, depth)
        name, *rest = (part.strip() for part in body.split(","))
        if function == "$":
            if not (body.startswith("[") and body.endswith("]")):
                raise InvalidInput(f"maxrm cannot fill in $$({body}), an attribute of the host")
            return str(evaluate(self._with_numbers(body[1:-1], depth)))
        if function.upper() == "ENV":
            key, colon, default = body.partition(":")
            if key not in os.environ and not colon:
                self._warn(f"the variable {key} is not set, so $ENV({key}) is UNDEFINED")
            return os.environ.get(key, default if colon else "UNDEFINED")
        if function.upper() in ("INT", "REAL"):
            return self._number(function.upper(), name, ",".join(rest), depth)
        if function.upper() == "CHOICE":
            items = (self._value(rest[0], depth) or rest[0]).split(",") if len(rest) == 1 else rest
            index = int(evaluate(self._with_numbers(name, depth)))
            if not 0 <= index < len(items):
                raise InvalidInput(f"$CHOICE has no item number {index}")
            return items[index].strip()
        suffix = rest[0] if function.upper() == "BASENAME" and rest else ""
        function = {"DIRNAME": "Fp", "BASENAME": "Fnx"}.get(function.upper(), function)
        if re.fullmatch("F[fpdnxbqa]+", function):
            path = self._value(name, depth)
            return _file_part(function[1:], name if path is None else path).removesuffix(suffix)
        raise InvalidInput(f"maxrm does not have the macro function ${function}()")

    def _macro(self, inside: str, depth: int) -> str:
        name, colon, default = inside.partition(":")
        name = self.expand(name, depth)
        if not re.fullmatch(r"[\w.+]+", name):
            return f"$({self.expand(inside, depth)})"
        value = self._value(name, depth)
        if value is None and not colon:
            self._warn(f"$({name}) is not defined, so it is empty")
        return value or self.expand(default, depth)

    def _number(self, function: str, expression: str, form: str, depth: int) -> str:
        number = evaluate(self._with_numbers(expression, depth))
        form = form or ("%d" if function == "INT" else "%G")
        if not re.fullmatch(r"[^%]*%[-+0 ]?[0-9]{0,2}(\.[0-9]{1,2})?[dixXofeEgG][^%]*", form):
            raise InvalidInput(f"{form!r} is not a format for a number; write it like %03d")
        return form % (int(number) if function == "INT" or re.search("[xXo]", form) else number)

    def _with_numbers(self, expression: str, depth: int) -> str:
        return re.sub(
            r"\b[A-Za-z_]\w*",
            lambda name: f"({self._value(name[0], depth) or name[0]})",
            expression,
        )


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for index in range(start, len(text)):
        depth += {"(": 1, ")": -1}.get(text[index], 0)
        if not depth:
            return index
    return None


def _check_length(text: str) -> None:
    if len(text) > _MAX_CHARACTERS:
        raise InvalidInput("the value grows beyond 1 MiB as its macros are filled in")


def _file_part(letters: str, path: str) -> str:
    """$F: f full, p the folder, d its last part, n the name, x the ending, b bare, q quoted."""
    path = path.strip('"')
    if "f" in letters:
        path = os.path.abspath(path)
    folder, slash, file = path.rpartition("/")
    name, ending = os.path.splitext(file)
    last = "/".join(folder.split("/")[-max(letters.count("d"), 1) :])
    parts = {
        "p": folder + slash,
        "d": "" if "p" in letters else last + slash,
        "n": name,
        "x": ending,
    }
    if "b" in letters:
        parts |= {"d": parts["d"].removesuffix("/"), "x": ending.removeprefix(".")}
    if parts.keys() & set(letters):
        path = "".join(part for letter, part in parts.items() if letter in letters)
    quote = "" if "q" not in letters else "'" if "a" in letters else '"'
    return quote + path + quote


def evaluate(expression: str) -> int | float:
    """The value of arithmetic on numbers, in which whole numbers divide as they do in C."""
    try:
        if len(expression) > 1000:
            raise ValueError(expression)
        plain = re.sub(r"(?<![\w.])0+(?=[0-9])", "", expression.strip())
        if re.search(r"[^-+*/%().0-9eE\s]|[0-9.][eE](?![-+]?[0-9])", plain):
            raise ValueError(expression)
        number = _evaluate(ast.parse(plain, mode="eval").body)
        if not abs(number) < 1e18:
            raise ValueError(expression)
    except (SyntaxError, ValueError, ArithmeticError, KeyError, RecursionError, MemoryError):
        raise InvalidInput(
            f"{expression.strip()!r} is not a number, or arithmetic on numbers that are known now"
        ) from None
    return number


def _evaluate(node: ast.expr) -> int | float:
    result: int | float
    match node:
        case ast.Constant(value=int() | float() as number):
            result = number
        case ast.BinOp(left, op, right):
            result = _OPERATORS[type(op)](_evaluate(left), _evaluate(right))
        case ast.UnaryOp(op, operand):
            result = _OPERATORS[type(op)](_evaluate(operand))
        case _:
            raise ValueError(node)
    return result
