"""Click types for durations, sizes, moments and paths."""

import time
from collections.abc import Callable
from typing import Any

import click

from maxrm.model.errors import InvalidInput
from maxrm.model.units import parse_duration, parse_moment, parse_size


class Parsed(click.ParamType[Any]):
    """A click type that calls a parser, and reports its InvalidInput as a usage error."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except InvalidInput as error:
            self.fail(str(error), param, ctx)


class _UncheckedPath(click.Path):
    """A path that the shell completes, but that is not looked up.

    It may name a file that the job is to write. NFS would remember for up to a minute that there
    is none.
    """

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value


JOB_PATH = _UncheckedPath()
DURATION = Parsed("duration", parse_duration)
SIZE = Parsed("size", parse_size)
MOMENT = Parsed("moment", lambda text: parse_moment(text, time.time()))
