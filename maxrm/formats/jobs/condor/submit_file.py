"""HTCondor submit files. The jobs of one file become one array where their resources agree."""

import json
import os
import posixpath
import re
from collections.abc import Iterator

from maxrm.formats.jobs.condor import commands
from maxrm.formats.jobs.condor.macros import Macros, evaluate
from maxrm.formats.jobs.condor.queue_statement import read_queue
from maxrm.formats.jobs.condor.values import parse_bool
from maxrm.formats.jobs.directives import find_directives
from maxrm.formats.jobs.reading import ParsedFile, suggestion
from maxrm.formats.jobs.scripts import path_to_run_from, read_own_directives
from maxrm.formats.jobs.text import decode, encode, output_of, read_start, read_text
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flags import Fields, merge
from maxrm.model.spec import MAX_SCRIPT_BYTES, JobSpec
from maxrm.model.tasks.dialects import CONDOR_TASK_FIELDS

_ASSIGNMENT = re.compile(r"(\+?[\w.]+)\s*(@?)=\s*(.*)", re.DOTALL)
_QUEUE = re.compile(r"queue\b(?!\s*=)\s*(.*)", re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"(if|elif|else|endif)\b(?!\s*=)\s*(.*)", re.IGNORECASE)
_INCLUDE = re.compile(r"include(?:\s+(ifexist|command))?\s*:(.*)", re.IGNORECASE)
_MOST_INCLUDES = 50
_SUBMIT_ENDINGS = (".sub", ".submit", ".condor", ".jdl")


def is_submit_file(name: str, text: str) -> bool:
    """A shell script may set `executable=` too, or hold a submit file in a here-document."""

    def has(line: str) -> bool:
        return re.search(rf"^[ \t]*(?:{line})", text, re.IGNORECASE | re.MULTILINE) is not None

    if has(r"#(SBATCH|PBS)\b|[^#\n]*<<-?[ \t]*['\"]?[A-Za-z]"):
        return False
    queues = has(r"queue\b(?![ \t]*[=(.])")
    spaced = has(r"(executable|universe)[ \t]+=")
    if text.startswith("#!") and "condor_submit" not in text.partition("\n")[0]:
        return queues and spaced
    if name.lower().endswith(_SUBMIT_ENDINGS):
        return queues or spaced or has("executable=")
    return spaced or (queues and has(r"(executable|shell)[ \t]*=|include[ \t]*:"))


def read_submit_file(
    parsed: ParsedFile, text: str, arguments: tuple[str, ...], flags: Fields, folder: str
) -> list[JobSpec]:
    """The file's jobs. `arguments` define macros, as `NAME=value`."""
    lines = text.split("\n")
    own = read_own_directives(parsed, [d for d in find_directives(lines) if d.mark == "MAXRM"])
    merge(own, flags)
    if "tasks" in own or "lines" in own:
        raise InvalidInput(f"the queue statements of {parsed.name} make its tasks; edit those")
    file = _SubmitFile(parsed, folder)
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals:
            raise InvalidInput(f"{argument!r} cannot follow a submit file; only NAME=value can")
        file.define(name.strip(), value.strip())
    file.read(enumerate(lines, 1))
    groups: dict[str, dict[int, Fields]] = {}
    for process, fields in enumerate(file.jobs):
        merge(fields, own)
        fields["folder"] = posixpath.join(folder, fields["folder"])
        shared = sorted(item for item in fields.items() if item[0] not in CONDOR_TASK_FIELDS)
        groups.setdefault(repr((fields["command"][0], shared)), {})[process] = fields
    if len(groups) > 1 and file.macros.used & {"cluster", "clusterid"}:
        parsed.warn(f"the programs or resources differ, so $(Cluster) has {len(groups)} values")
    return [_spec(group, len(file.jobs) > 1, folder) for group in groups.values()]


class _SubmitFile:
    def __init__(self, parsed: ParsedFile, folder: str) -> None:
        self.parsed = parsed
        self.macros = Macros(parsed.warn)
        self.jobs: list[Fields] = []
        self._folder = folder
        self._lines: dict[str, int] = {}  # where each name was last defined
        self._branches: list[tuple[bool, bool]] = []  # of each open if: taken now, ever taken
        self._parsed_commands: dict[str, tuple[str, Fields]] = {}  # of each command's last value
        self._queue_line = self._includes = 0
        self.macros.values["submit_file"] = parsed.name

    def read(self, lines: Iterator[tuple[int, str]]) -> None:
        self._read_lines(lines)
        self._finish()

    def _include(self, kind: str, source: str) -> None:
        """What is included counts as part of the line that includes it."""
        if kind == "ifexist" and not os.path.exists(source):
            return
        self._includes += 1
        if self._includes > _MOST_INCLUDES:
            raise InvalidInput(
                f"there are over {_MOST_INCLUDES} includes; does one include itself?"
            )
        is_command = kind == "command" or source.endswith("|")
        text = output_of(source.removesuffix("|")) if is_command else read_text(source)
        line = self.parsed.line
        self._read_lines((line, each) for each in text.split("\n"))

    def _read_lines(self, lines: Iterator[tuple[int, str]]) -> None:
        for number, line in lines:
            line = line.strip()
            if not line or line.startswith("#"):
                continue
            while line.endswith("\\"):
                following = next((text for _, text in lines if text.lstrip()[:1] != "#"), "")
                line = line[:-1] + following.strip()
            with self.parsed.at(number):
                self._statement(line.strip(), lines)

    def define(self, name: str, value: str) -> None:
        name = re.sub(r"^my\.", "+", name.lower())
        self.macros.define(name, value)
        self._lines.pop(name, None)
        self._lines[name] = self.parsed.line

    def _statement(self, line: str, lines: Iterator[tuple[int, str]]) -> None:
        if "\0" in line:
            raise InvalidInput("the line holds a NUL byte")
        if condition := _CONDITION.fullmatch(line):
            self._branch(condition[1].lower(), condition[2])
        elif not all(taken for taken, _ in self._branches):
            return
        elif queue := _QUEUE.fullmatch(line):
            self._queue(queue[1], lines)
        elif assignment := _ASSIGNMENT.fullmatch(line):
            if assignment[2]:
                raise InvalidInput("maxrm does not read @= values; join the lines with \\")
            self.define(assignment[1], assignment[3])
        elif include := _INCLUDE.fullmatch(line):
            self._include((include[1] or "").lower(), self.macros.expand(include[2]).strip())
        elif re.match(r"(include|use)\b.*:", line, re.IGNORECASE):
            raise InvalidInput("maxrm has no templates or caches; write 'include : FILE'")
        else:
            raise InvalidInput(f"{line[:60]!r} is neither NAME = value nor a queue statement")

    def _branch(self, word: str, condition: str) -> None:
        if word != "if" and not self._branches:
            raise InvalidInput(f"this {word} has no if")
        done = self._branches.pop()[1] if word != "if" else False
        if word != "endif":
            live = not done and all(taken for taken, _ in self._branches)
            taken = live and (word == "else" or self._holds(condition))
            self._branches.append((taken, done or taken))

    def _holds(self, condition: str) -> bool:
        negated = condition.startswith("!")
        text = self.macros.expand(condition.removeprefix("!")).strip()
        if defined := re.fullmatch(r"defined\b\s*(\S*)", text, re.IGNORECASE):
            self.macros.used.add(defined[1].lower())
            return bool(self.macros.values.get(defined[1].lower())) != negated
        return (parse_bool(text) if text.isalpha() else bool(evaluate(text or "0"))) != negated

    def _queue(self, statement: str, lines: Iterator[tuple[int, str]]) -> None:
        self._queue_line = self.parsed.line
        self.macros.automatic = {}
        jobs = read_queue(self.macros.expand(statement), lines, len(self.jobs))
        if not jobs:
            self.parsed.warn("this queue statement makes no job")
            return
        # An item may be a command itself, as in `queue input matching *.dat`.
        places = self._lines | dict.fromkeys(jobs[0], self._queue_line)
        named = [(commands.SYNONYMS.get(name, name), name, line) for name, line in places.items()]
        # What is requested by name comes after, and so overrides, what `requirements` implies.
        named.sort(key=lambda entry: entry[0] != "requirements")
        to_read = [entry for entry in named if entry[0] in commands.READ]
        for variables in jobs:
            process = str(len(self.jobs))
            self.macros.automatic = {"process": process, "procid": process, **variables}
            self.macros.automatic["jobid"] = f"$(Cluster).{process}"
            fields: Fields = {}
            for command, name, line in to_read:
                self.parsed.line = line
                text = variables[name] if name in variables else self.macros.values[name]
                fields |= self._fields_of(command, self.macros.expand(text).strip())
            self.parsed.line = self._queue_line
            self.jobs.append(commands.job_fields(fields, self._folder))

    def _fields_of(self, command: str, text: str) -> Fields:
        if self._parsed_commands.get(command, (None,))[0] != text:
            self.parsed.fields = {}
            if text:
                commands.read_command(self.parsed, command, text)
            self._parsed_commands[command] = (text, self.parsed.fields)
        return self._parsed_commands[command][1]

    def _finish(self) -> None:
        parsed = self.parsed
        if self._branches:
            raise InvalidInput(f"{parsed.name} has an if with no endif")
        if not self._queue_line:
            raise InvalidInput(f"{parsed.name} has no queue statement; end it with a line 'queue'")
        if not self.jobs:
            with parsed.at(self._queue_line):
                raise InvalidInput("this queues no job; is its list empty, or does nothing match?")
        mentioned = " ".join(self.macros.values.values()).lower()
        for name, line in self._lines.items():
            parsed.line = line
            command = commands.SYNONYMS.get(name, name)
            if line > self._queue_line:
                parsed.ignore(name, "it comes after the last queue statement")
            elif command in commands.READ:
                continue
            elif command in commands.KNOWN or name.startswith("+"):
                commands.ignore_command(parsed, command)
            elif name not in self.macros.used and f"({name}" not in mentioned:
                hint = suggestion(name, commands.KNOWN)
                parsed.ignore(name, f"it is no command of maxrm's, and no line uses it{hint}")
        parsed.line = self._queue_line


def _spec(group: dict[int, Fields], as_array: bool, folder: str) -> JobSpec:
    """One job, or an array whose lines hold what each task has of its own."""
    first = next(iter(group.values()))
    program = first["command"][0]
    script = _copy_of(program, staged=bool(first.get("stage_in")))
    if (
        script is None
        and program.startswith(posixpath.join(folder, ""))
        and os.path.isfile(program)
    ):
        for fields in group.values():
            if fields.get("stage_in"):
                merge(fields, {"stage_in": (program,)})
    if first.get("nodes", 1) > 1:  # the parallel universe runs the executable on each host
        script = None
        for fields in group.values():
            fields["command"] = ("maxrm", "step", "--", *fields["command"])
    common = dict(first)
    if script and (path := path_to_run_from(os.fsdecode(script), program, folder)):
        common.setdefault("script_path", path)
    if not as_array:
        return JobSpec(dialect="condor", script=script, **common)
    empty = JobSpec(command=())
    varying = [
        field
        for field in CONDOR_TASK_FIELDS
        if any(fields.get(field) != first.get(field) for fields in group.values())
    ]
    lines = []
    for fields in group.values():
        own = {field: fields.get(field, getattr(empty, field)) for field in varying}
        lines.append(json.dumps(own, separators=(",", ":")))
    return JobSpec(
        dialect="condor", script=script, tasks=tuple(group), lines=tuple(lines), **common
    )


def _copy_of(program: str, staged: bool) -> bytes | None:
    """The executable, if it is a script that must travel with the job or cannot run as it is."""
    if not os.path.isfile(program) or not os.access(program, os.R_OK):
        return None
    data = read_start(program, MAX_SCRIPT_BYTES)
    if len(data) > MAX_SCRIPT_BYTES or b"\0" in data:
        return None
    script = encode(decode(data, program))
    runs_as_it_is = script == data and os.access(program, os.X_OK)
    return script if script.startswith(b"#!") and (staged or not runs_as_it_is) else None
