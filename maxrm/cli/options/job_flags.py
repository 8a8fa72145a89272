"""The job flags as click options, for every verb that describes a job."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import click

from maxrm.cli.options.values import JOB_PATH
from maxrm.model.errors import InvalidInput
from maxrm.model.options import flags
from maxrm.model.options.flags import FLAGS, Fields, Flag
from maxrm.model.spec import JobSpec
from maxrm.model.spec_checks import check_spec

Verb = Callable[..., Any]

# Everything from the first word of the command on is the command's own.
COMMAND_SETTINGS = {"allow_interspersed_args": False}
BATCH_ONLY = frozenset(
    {
        "array", "each-line", "each-file", "grid", "max-running", "after", "after-any",
        "after-failure", "at", "deadline", "hold", "retries", "cluster", "overflow",
    }
)  # fmt: skip


def job_flags(*, without: Collection[str] = (), because: str = "") -> Callable[[Verb], Verb]:
    """Give a verb all the job flags but those in `without`. It receives their values as `fields`.

    With `because`, a flag that is left out is refused with that reason instead of being unknown.
    """
    offered = [flag for flag in FLAGS if flag.name not in without]
    refused = [flag for flag in FLAGS if because and flag.name in without]

    def decorate(verb: Verb) -> Verb:
        @functools.wraps(verb)
        def with_fields(*arguments: Any, **given: Any) -> Any:
            uses = [(flag, given.pop(_key(flag))) for flag in offered]
            return verb(*arguments, fields=_fields(uses), **given)

        decorated: Verb = with_fields
        for flag in reversed(offered):
            decorated = _option(flag)(decorated)
        for flag in refused:
            decorated = _refused_option(flag, because)(decorated)
        return decorated

    return decorate


def job_spec(command: Sequence[str], fields: Fields) -> JobSpec:
    """Build the job from a command and its flags. An invalid job is a usage error."""
    try:
        spec = flags.spec_of(command, fields)
        check_spec(spec)
    except InvalidInput as error:
        raise click.UsageError(str(error), click.get_current_context(silent=True)) from None
    return spec


def _key(flag: Flag) -> str:
    return "flag_" + flag.name.replace("-", "_")


def _option(flag: Flag) -> Callable[[Verb], Verb]:
    names = (f"--{flag.name}", _key(flag))
    if isinstance(flag.kind, bool):
        return click.option(*names, is_flag=True, help=flag.help)
    is_path = flag.kind.metavar in ("FILE", "PATH", "FOLDER")
    kind = JOB_PATH if is_path else click.UNPROCESSED
    return click.option(*names, type=kind, multiple=True, metavar=flag.kind.metavar, help=flag.help)


def _refused_option(flag: Flag, because: str) -> Callable[[Verb], Verb]:
    def refuse(context: click.Context, parameter: click.Parameter, given: object) -> None:
        if given not in (None, False) and not context.resilient_parsing:
            context.fail(f"--{flag.name} {because}")

    switch = isinstance(flag.kind, bool)
    return click.option(
        f"--{flag.name}", is_flag=switch, hidden=True, expose_value=False, callback=refuse
    )


def _fields(uses: list[tuple[Flag, Any]]) -> Fields:
    context = click.get_current_context()
    fields: Fields = {}
    for flag, given in uses:
        if given is True and flag.field in fields:
            context.fail(f"--{flag.name} contradicts another flag; give only one of them")
        for text in [""] if given is True else given or ():
            try:
                flags.merge(fields, flag.read(text))
            except InvalidInput as error:
                context.fail(f"--{flag.name}: {error}")
    if not fields.keys().isdisjoint(("each_line", "each_file", "grid")):
        from maxrm.client.job_files import resolve_tasks

        resolve_tasks(fields)
    return fields
