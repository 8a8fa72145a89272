"""The #SBATCH lines of a script. The rules are those of sbatch(1)."""

import os
import re
import time
from collections.abc import Callable

from maxrm.formats.jobs import mail
from maxrm.formats.jobs import slurm_values as values
from maxrm.formats.jobs.directives import Directive, options_of, split_words
from maxrm.formats.jobs.reading import ParsedFile
from maxrm.formats.jobs.slurm_resources import (
    MEMORY_OPTIONS,
    RESOURCE_OPTIONS,
    TO_A_CLUSTER,
    read_resources,
)
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flag_values import (
    parse_array,
    parse_integer,
    parse_signal,
    parse_uses,
    parse_word,
)
from maxrm.model.options.flags import Fields
from maxrm.model.options.host_ranges import parse_hosts
from maxrm.model.options.slurm_options import SBATCH, SBATCH_LETTERS, SBATCH_VARIABLES
from maxrm.model.platforms import DEV_NULL, is_unix, machine_name
from maxrm.model.spec import Alternative, TimeNotice
from maxrm.model.spec_checks import check_range
from maxrm.model.tasks.ulimits import ULIMIT_NAMES, soft_limits

Options = list[tuple[str, str]]  # long names, with their values

_UNSUPPORTED = {
    "bb": "burst buffers", "bbf": "burst buffers", "container": "containers",
    "container-id": "containers", "export-file": "variables from a file", "nodefile": "node files",
    "gid": "jobs under another group", "uid": "jobs as another user",
    "wrap": "a command beside the script", "test-only": "test runs other than --dry-run",
    "tres-per-task": "trackable resources",
}  # fmt: skip
_WHY_IGNORED = {
    "wait": "submit returns at once; use 'maxrm wait'",
    "clusters": "a job goes to a cluster only with --cluster",
}
_ALREADY_THE_DEFAULT = (
    "parsable", "quiet", "ignore-pbs", "use-min-nodes", "verbose", "wait-all-nodes", "time-min",
    "get-user-env", "oversubscribe",
)  # fmt: skip
_OF_A_LOGIN = ("HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG")
_SYNONYMS = {"workdir": "chdir", "tasks-per-node": "ntasks-per-node"}
# What maxrm itself must know of a script that a real Slurm is going to read.
_READ_FOR_CLUSTER = ("job-name", "array", "chdir", "input", "output", "error", "time", "hold")


def read_slurm(
    parsed: ParsedFile, directives: list[Directive], command_line: Options | None = None
) -> None:
    """SBATCH_ variables override the directives, and the options of sbatch override both.

    With a `command_line`, whatever cannot be honoured is refused.
    """
    given: list[tuple[int, Options]] = []
    for directive in directives:
        with parsed.at(directive.line):
            given.append((directive.line, _options(parsed, directive.text)))
    for variable, name in SBATCH_VARIABLES.items():
        if (value := os.environ.get(variable)) is not None and not parsed.for_cluster:
            given.append((parsed.line_for(f"the variable {variable}"), [(name, value)]))
    given.append((parsed.line_for("the command line"), command_line or []))
    parsed.is_strict = command_line is not None
    resource_options: dict[str, tuple[int, str]] = {}
    for line, options in given:
        with parsed.at(line):
            for option, value in options:
                name = _SYNONYMS.get(option, option)
                if name in MEMORY_OPTIONS and line < 0:
                    for other in MEMORY_OPTIONS:
                        resource_options.pop(other, None)
                if name in RESOURCE_OPTIONS:
                    resource_options[name] = (line, value)
                else:
                    _read_option(parsed, name, value)
    if not parsed.for_cluster:
        read_resources(parsed, resource_options)
    parsed.is_strict = False


def _options(parsed: ParsedFile, text: str) -> list[tuple[str, str]]:
    words = split_words(text, comment_anywhere=True)
    if not parsed.for_cluster:
        if words[:1] in (["hetjob"], ["packjob"]):
            raise InvalidInput(
                f"a pool gives a job's hosts all the same, so no hetjob; {TO_A_CLUSTER}"
            )
        return options_of(words, SBATCH, SBATCH_LETTERS)
    try:
        options = options_of(words, SBATCH, SBATCH_LETTERS)
    except InvalidInput:
        return []  # plug-ins give a cluster options of its own, and it will judge them
    return [option for option in options if option[0] in _READ_FOR_CLUSTER]


def _read_option(parsed: ParsedFile, name: str, value: str) -> None:
    if name in _FIELDS:
        parsed.set(**_FIELDS[name](value))
    elif name in _READERS:
        _READERS[name](parsed, value)
    elif name in ("input", "output", "error"):
        parsed.set(**{name: DEV_NULL if value.lower() == "none" else parse_word(value)})
        if re.search(r"%\d*N", value.replace("%%", "")) and not parsed.for_cluster:
            parsed.warn("%N becomes 'pool', for a job keeps its files when it changes host")
    elif name in _UNSUPPORTED:
        raise InvalidInput(f"a pool has no {_UNSUPPORTED[name]}, so no --{name}; {TO_A_CLUSTER}")
    elif name in _WHY_IGNORED:
        parsed.ignore(f"--{name}", _WHY_IGNORED[name])
    elif name not in _ALREADY_THE_DEFAULT:
        parsed.ignore(f"--{name}")


def _open_mode(value: str) -> Fields:
    if value.lower()[:1] not in ("a", "t"):
        raise InvalidInput(f"--open-mode is append or truncate, not {value!r}")
    return {"append": value.lower().startswith("a")}


def _propagate(value: str) -> Fields:
    names = value.lower().split(",")
    if unknown := [name for name in names if name not in (*ULIMIT_NAMES, "all", "none", "")]:
        known = ", ".join(ULIMIT_NAMES).upper()
        raise InvalidInput(f"--propagate takes ALL, NONE or some of {known}, not {unknown[0]!r}")
    everything = not value or "all" in names
    return {"ulimits": soft_limits(name for name in ULIMIT_NAMES if everything or name in names)}


def _nodelist(parsed: ParsedFile, value: str) -> None:
    if "/" in value:
        raise InvalidInput(f"maxrm reads no file of hosts such as {value}; list their names")
    first, *others = hosts = dict.fromkeys(parse_hosts(value))
    for field in ("host", "alternatives"):
        parsed.fields.pop(field, None)
    if others:
        parsed.set(alternatives=tuple(Alternative(host=host) for host in hosts))
    else:
        parsed.set(host=first)


def _signal(value: str) -> Fields:
    form = re.fullmatch(r"(?:([RB]{1,2}):)?(\w+)(?:@([0-9]{1,5}))?", value, re.IGNORECASE)
    if not form:
        raise InvalidInput(f"{value!r} is not a notice; write it like USR1@60, or B:USR1@60")
    check_range("checkpoint_signal", parse_signal(form[2]))
    to_steps = "b" not in (form[1] or "").lower()
    return {"time_notice": TimeNotice(parse_signal(form[2]), float(form[3] or 60), to_steps)}


def _exclusive(parsed: ParsedFile, value: str) -> None:
    if value:
        parsed.ignore(f"--exclusive={value}", "a job has its hosts alone, or shares them with any")
    else:
        parsed.set(exclusive=True)


def _reservation(parsed: ParsedFile, value: str) -> None:
    if parsed.is_strict:
        parsed.set(reservation=parse_word(value))
    else:
        parsed.ignore(
            "--reservation", "it names one of a cluster; use --reservation for one of the pool"
        )


def _constraint(parsed: ParsedFile, value: str) -> None:
    if re.fullmatch(r"[\w.-]+([&,][\w.-]+)*", value):
        for feature in re.split("[&,]", value):
            parsed.wish("tag", [feature])
    elif re.fullmatch(r"\[?[\w.-]+(\|[\w.-]+)*\]?", value):
        parsed.wish("tag", value.strip("[]").split("|"))
    else:
        parsed.ignore(f"--constraint={value}", "only a list of features can become tags")


def _export(parsed: ParsedFile, value: str) -> None:
    """Sets what is listed. Except under sbatch, the rest comes too, as a login would give one."""
    variables, names = {}, [*_OF_A_LOGIN]
    for item in re.findall(r"""(?:[^,"']|"[^"]*"|'[^']*'|["'])+""", value):
        key, equals, text = item.partition("=")
        if equals:
            variables[parse_word(key)] = re.sub(r"""^(["'])(.*)\1$""", r"\2", text)
        names.append(key)
    parsed.set(env=variables)
    if re.search(r"(^|,)ALL(,|$)", value, re.IGNORECASE):
        parsed.fields.pop("environment", None)
    elif parsed.is_strict:
        parsed.fields["environment"] = {
            name: os.environ[name] for name in names if name in os.environ
        }
    else:
        parsed.warn("the job gets all of your environment, not only what --export lists")


def _dependency(parsed: ParsedFile, value: str) -> None:
    for field in values.DEPENDENCY_FIELDS:
        parsed.fields.pop(field, None)
    parsed.fields |= values.parse_dependencies(value)


def _exclude(parsed: ParsedFile, value: str) -> None:
    parsed.fields["exclude"] = parse_hosts(value) if value else ()


def _nice(parsed: ParsedFile, value: str) -> None:
    parsed.set_priority(-parse_integer(value or "100"))


_FIELDS: dict[str, Callable[[str], Fields]] = {
    "job-name": lambda value: {"name": parse_word(value)},
    "account": lambda value: {"account": parse_word(value)},
    "array": lambda value: _array(value.strip("[]")),
    "time": lambda value: {"time_limit_s": values.parse_time_limit(value)},
    "begin": lambda value: {"start_at": values.parse_moment(value, time.time())},
    "deadline": lambda value: {"deadline": values.parse_moment(value, time.time())},
    "chdir": lambda value: {"folder": parse_word(value)},
    "hold": lambda value: {"hold": True},
    "requeue": lambda value: {"restart": True},
    "no-requeue": lambda value: {"restart": False},
    "open-mode": _open_mode,
    "propagate": _propagate,
    "signal": _signal,
    "comment": lambda value: {"labels": {"comment": value}},
    "wckey": lambda value: {"labels": {"wckey": value}},
}
_READERS: dict[str, Callable[[ParsedFile, str], None]] = {
    "partition": lambda parsed, value: parsed.wish("queue", parse_word(value).split(",")),
    "constraint": _constraint,
    "dependency": _dependency,
    "exclude": _exclude,
    "exclusive": _exclusive,
    "reservation": _reservation,
    "licenses": lambda parsed, value: parsed.use(parse_uses(re.sub(r"@[^:,]*", "", value), ":")),
    "export": _export,
    "nice": _nice,
    "nodelist": _nodelist,
    "mail-user": mail.read_addresses,
    "mail-type": mail.read_slurm_events,
}


def _array(value: str) -> Fields:
    fields = parse_array(value)
    return fields | {"max_running": fields.get("max_running") or None}


def submission_variables(tasks: tuple[int, ...], folder: str) -> dict[str, str]:
    """The variables that tell a script of its submission."""
    variables = {"SLURM_SUBMIT_DIR": folder, "SLURM_SUBMIT_HOST": machine_name()}
    if is_unix():
        variables |= {"SLURM_JOB_UID": str(os.getuid()), "SLURM_JOB_GID": str(os.getgid())}
    if tasks:
        steps = {tasks[index] - tasks[index - 1] for index in range(1, len(tasks))}
        step = steps.pop() if len(steps) == 1 else 1
        array = {"COUNT": len(tasks), "MIN": min(tasks), "MAX": max(tasks), "STEP": step}
        variables |= {f"SLURM_ARRAY_TASK_{key}": str(value) for key, value in array.items()}
    return variables
