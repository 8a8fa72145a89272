"""The one table of job flags. It serves command lines, `#MAXRM` lines and the GUI.

It also turns a JobSpec back into a command line.
"""

import os
import re
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from maxrm.model.cpus import parse_baseline
from maxrm.model.errors import InvalidInput
from maxrm.model.options import flag_values as values
from maxrm.model.options.host_ranges import parse_hosts
from maxrm.model.spec import JobSpec
from maxrm.model.spec_checks import check_range
from maxrm.model.tasks import sweeps
from maxrm.model.units import format_moment, parse_duration, parse_moment, parse_size

# JobSpec fields by name, and some that are resolved first: `shell` by `spec_of`, and `each_line`,
# `each_file` and `grid` by `formats/jobs/sweeps.py`.
Fields = dict[str, Any]
SHELL = ("/bin/sh", "-c")
_WHOLE = ("tasks", "lines", "parameters")  # lists that do not add up


class ValueType(NamedTuple):
    """How a flag's value is read and shown. A `repeated` one adds to the flag's earlier uses."""

    metavar: str
    parse: Callable[[str], Any]
    show: Callable[[Any], list[str]] = lambda value: [str(value)]
    repeated: bool = False
    sets_fields: bool = False  # `parse` returns Fields


class Flag(NamedTuple):
    """`--name VALUE`, or, if `kind` is a bool, a switch that sets its field to that."""

    name: str
    field: str
    kind: ValueType | bool
    help: str

    def read(self, text: str = "") -> Fields:
        """What one use of the flag sets. Raises InvalidInput."""
        if isinstance(self.kind, bool):
            return {self.field: self.kind}
        value = self.kind.parse(text)
        fields: Fields = value if self.kind.sets_fields else {self.field: value}
        for field, number in fields.items():
            check_range(field, number)
        return fields

    def words(self, value: Any) -> list[str]:
        """The words that set the field to this value; none if this flag cannot."""
        if isinstance(self.kind, bool):
            return [f"--{self.name}"] if value is self.kind else []
        return [word for text in self.kind.show(value) for word in (f"--{self.name}", text)]


def _start(text: str) -> Fields:
    if text.strip().lower() == "night":
        return {"at_night": True, "start_at": None}
    return {"at_night": False, "start_at": parse_moment(text, time.time())}


def _word(metavar: str) -> ValueType:
    return ValueType(metavar, values.parse_word)


def _words(metavar: str, parse: Callable[[str], tuple[str, ...]] = values.parse_list) -> ValueType:
    return ValueType(metavar, parse, lambda words: [",".join(words)], repeated=True)


_N = ValueType("N", values.parse_integer)
_SIZE = ValueType("SIZE", parse_size, lambda mib: [values.exact_size(mib)])
_DURATION = ValueType("DURATION", parse_duration, lambda s: [values.exact_duration(s)])
_INTERVAL = _DURATION._replace(parse=values.parse_interval)
_MOMENT = ValueType(
    "MOMENT", lambda t: parse_moment(t, time.time()), lambda at: [format_moment(at)]
)
_START = _MOMENT._replace(parse=_start, sets_fields=True)
_ARRAY = ValueType(
    "RANGES", values.parse_array, lambda t: [values.format_array(t)], sets_fields=True
)
_SIGNAL = ValueType("SIG", values.parse_signal, lambda number: [values.format_signal(number)])
_PATHS = ValueType("PATH", lambda text: (values.parse_word(text),), list, repeated=True)
_VARIABLES = ValueType(
    "K=V", values.parse_variable, lambda env: list(map("=".join, env.items())), repeated=True
)
_USES = ValueType(
    "NAME[=N]", values.parse_uses, lambda uses: [f"{k}={n}" for k, n in uses.items()], repeated=True
)
_FILE = _word("FILE")
_GRID = ValueType("NAME=A,B", sweeps.parse_grid, values.format_grid, repeated=True)
_ADDRESSES = _words("ADDRESS", values.parse_addresses)
_LEVEL = ValueType("LEVEL", parse_baseline)

FLAGS = (
    Flag("name", "name", _word("NAME"), "The job's name; by default its program's."),
    Flag("shell", "shell", _word("LINE"), "Run this line with /bin/sh, instead of a command."),
    Flag("cpus", "cpus", _N, "CPUs, all on one host; 1 by default."),
    Flag("nodes", "nodes", _N, "Hosts at once, each with its --cpus, --memory and --gpus."),
    Flag("use", "uses", _USES, "Hold this counted resource, such as a licence. May be repeated."),
    Flag("all-cpus", "all_cpus", True, "Let it use all of its host's CPUs, not only --cpus."),
    Flag("memory", "memory_mib", _SIZE, "Memory to set aside, and the limit, such as 4G."),
    Flag("gpus", "gpus", _N, "GPUs, named to the job in CUDA_VISIBLE_DEVICES."),
    Flag("gpu-memory", "gpu_memory_mib", _SIZE, "Least memory of each GPU."),
    Flag("time", "time_limit_s", _DURATION, "Time limit, such as 90s, 1h30m or 2d."),
    Flag("estimate", "estimate_s", _DURATION, "Expected run time, to help placement."),
    Flag("os", "os", _word("OS"), "A name, a name and release, or any; yours by default."),
    Flag("arch", "arch", _word("ARCH"), "An architecture, or any; yours by default."),
    Flag("tag", "tags", _words("TAG"), "Only hosts with this tag. May be repeated."),
    Flag("min-speed", "min_speed", ValueType("INDEX", values.parse_number), "Least speed index."),
    Flag("host", "host", _word("HOST"), "Only this host."),
    Flag("exclude", "exclude", _words("HOSTS", parse_hosts), "Not these, as a,ws[01-09]."),
    Flag("cluster", "cluster", _word("NAME"), "Send the job to this cluster of the pool file."),
    Flag("overflow", "overflow", True, "Let it go to a cluster if it waits too long."),
    Flag("reservation", "reservation", _word("NAME"), "Run within this reservation."),
    Flag("env", "env", _VARIABLES, "Set a variable. May be repeated."),
    Flag("chdir", "folder", _word("FOLDER"), "The job's folder; the current one by default."),
    Flag("input", "input", _FILE, "Standard input, relative to the job's folder."),
    Flag("output", "output", _FILE, "Standard output; maxrm-ID.out for a batch job."),
    Flag("error", "error", _FILE, "Standard error; maxrm-ID.err for a batch job."),
    Flag("append", "append", True, "Keep what the output files already hold."),
    Flag("array", "tasks", _ARRAY, "Tasks, such as 1-100%8 or 0-15:4; each fills in {task}."),
    Flag("each-line", "each_line", _FILE, "A task for each line (- is stdin), to fill in {line}."),
    Flag("each-file", "each_file", _word("GLOB"), "A task for each file, as {file} and {stem}."),
    Flag("grid", "grid", _GRID, "A task for each value, as {NAME}. Repeat it to combine them."),
    Flag("max-running", "max_running", _N, "Most tasks of the array to run at once."),
    Flag("after", "after", _words("JOB"), "Start once this job has completed."),
    Flag("after-any", "after_any", _words("JOB"), "Start once this job has ended, in any way."),
    Flag("after-failure", "after_failure", _words("JOB"), "Start only if this job fails."),
    Flag("at", "start_at", _START, "Not before 22:00, 'tomorrow 06:00', +2h, or night."),
    Flag("deadline", "deadline", _MOMENT, "When the job should be done."),
    Flag("priority", "priority", _N, "From -1000 to 1000; higher starts sooner."),
    Flag("queue", "queue", _word("NAME"), "A queue of the pool file."),
    Flag("account", "account", _word("NAME"), "The account to charge."),
    Flag("retries", "retries", _N, "Times to run it again if it fails."),
    Flag("hold", "hold", True, "Keep it waiting until 'maxrm release'."),
    Flag("movable", "movable", True, "Run it so that it can be checkpointed and moved."),
    Flag("not-movable", "movable", False, "Never checkpoint or move it."),
    Flag(
        "cpu-baseline", "cpu_baseline", _LEVEL, "Let it move to older CPUs: v2, v3, v4 or native."
    ),
    Flag("no-restart", "restart", False, "Never start it a second time."),
    Flag("checkpoint-every", "checkpoint_every_s", _INTERVAL, "Time between images, or never."),
    Flag("checkpoint-signal", "checkpoint_signal", _SIGNAL, "Signal that makes it save its state."),
    Flag("checkpoint-exit-code", "checkpoint_exit_code", _N, "Status for: saved, start me again."),
    Flag("on-end", "on_end", _word("LINE"), "Run this shell line once the job or array has ended."),
    Flag("mail", "mail", _ADDRESSES, "Send mail here once the job or array has ended."),
    Flag(
        "mail-only-failure",
        "mail_only_failure",
        True,
        "Send that mail only if it did not complete.",
    ),
    Flag("stage-in", "stage_in", _PATHS, "Copy this to a scratch folder, and run there."),
    Flag("stage-out", "stage_out", _PATHS, "Bring this back from the scratch folder."),
)


def merge(fields: Fields, more: Fields) -> None:
    """Add `more` to `fields`. Lists and variables add up, and any other value is replaced."""
    for field, value in more.items():
        if field in fields and isinstance(value, dict):
            value = fields[field] | value
        elif field in fields and isinstance(value, tuple) and field not in _WHOLE:
            value = tuple(dict.fromkeys(fields[field] + value))
        fields[field] = value


def spec_of(command: Sequence[str], fields: Fields) -> JobSpec:
    """The job of a command, or of `--shell`, and its flags. Its tasks must have been resolved."""
    fields = dict(fields)
    if (line := fields.pop("shell", None)) is not None:
        if command:
            raise InvalidInput("give either --shell or a command, not both", "command")
        fields.setdefault("name", os.path.basename(line.split()[0]) or "sh")
        names = fields.get("parameters") or ("line",)
        command = (*SHELL, _values_as_data(line, names) if fields.get("lines") else line)
    if not command:
        raise InvalidInput("the job has no command; put one after --, or use --shell", "command")
    return JobSpec(command=tuple(command), **fields)


def _values_as_data(script: str, names: Sequence[str]) -> str:
    """Have the shell take each value from a variable, so that it is one word and never code.

    A script that is nothing but `{line}` asks for each line to be run, and stays so.
    """
    if script.strip() == "{line}":
        return script
    forms = {'"': "${%s}", "'": "'\"$%s\"'", "(": '"$%s"'}
    variables = {f"{{{name}}}": sweeps.variable_of(name) for name in names}
    within = ["("]
    parts: list[str] = []
    for part in re.findall(r"\{\w+\}|\$\(|\\[\"$\\()]|.", script, re.DOTALL):
        escaped = parts[-1:] == ["\\"] and within[-1] == "("
        parts.append(forms[within[-1]] % variables[part] if part in variables else part)
        if part == {"(": ")"}.get(within[-1], within[-1]) and len(within) > 1:
            within.pop()
        elif within[-1] == "(" and part in ('"', "'", "(") and not escaped:
            within.append(part)
        elif within[-1] != "'" and part == "$(":
            within.append("(")
    return "".join(parts)


def command_line(spec: JobSpec, tasks: Sequence[str] = ("--each-line", "lines.txt")) -> list[str]:
    """The words of a `maxrm` command for this job; `shlex.join` makes them a line to copy.

    `tasks` are the flags that made the job's lines, if it has any.
    """
    words = ["maxrm", "run" if spec.interactive else "submit"]
    if spec.interactive and spec.interactive.x11:
        words.append("-X")
    plain = JobSpec(command=())
    for flag in FLAGS:
        value = getattr(spec, flag.field, None)
        if value != getattr(plain, flag.field, None):
            words += flag.words(value)
    if spec.lines:
        words += tasks
    if spec.at_night:
        words += ["--at", "night"]
    return [*words, *([] if spec.script else ["--"]), *spec.command]
