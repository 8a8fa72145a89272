"""What the submit form holds, as text, and the jobs that it means. No Qt here.

A draft maps the name of a flag to its value as typed. It also has `command`, `mode` (batch,
terminal or x11), `when` (now, at, night or recurring), `cron`, `tz`, `missed`, `overlap`, `more`
(further flags), `job_file` (the command's first word, if that is a file whose directives count) and
`earlier_tasks` (as JSON, the numbers and values of tasks that are submitted again).
"""

import json
import os
import re
import shlex
from typing import NamedTuple

from msgspec.structs import replace

from maxrm.client import InvalidInput, JobFile, JobSpec, MaxrmError, read_job_file
from maxrm.client.job_files import resolve_tasks
from maxrm.model.cron import check_recurring
from maxrm.model.options.flags import FLAGS, SHELL, Fields, command_line, merge, spec_of
from maxrm.model.spec import Interactive
from maxrm.model.spec_checks import check_spec
from maxrm.model.tasks.expansion import TaskIdentity, command_of
from maxrm.model.tasks.sweeps import values_of, variable_of

Draft = dict[str, str]

BY_NAME = {flag.name: flag for flag in FLAGS}
SWEEPS = ("array", "each-file", "each-line", "grid")
BATCH_ONLY = (*SWEEPS, "after", "retries", "output", "queue", "cluster")
# The flags that have a field of their own in the form.
FIELD_NAMES = (
    *BATCH_ONLY, "chdir", "at", "cpus", "memory", "gpus", "time", "os", "host", "name", "nodes",
    "tag", "priority", "account",
)  # fmt: skip
_COMMANDS_SHOWN = 3
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?\[\n]|(^|\s)[~#]|^\s*\w+=")
_SHELL_WORDS = frozenset(
    {".", ":", "!", "{", "cd", "eval", "exec", "exit", "export", "set", "source", "ulimit", "umask"}
)


class Plan(NamedTuple):
    file: JobFile  # a command is a file of one job
    words: list[str]  # the same thing as a maxrm command, if there is one

    @property
    def task_count(self) -> int:
        """0 for a single job."""
        return sum(len(spec.tasks or spec.lines) for spec in self.file.specs)

    def first_commands(self) -> list[str]:
        """What its first few tasks run. A shell's variables are shown as their values."""
        spec, shown = self.file.specs[0], []
        for place in range(min(len(spec.tasks or spec.lines), _COMMANDS_SHOWN)):
            line = spec.lines[place] if spec.lines else None
            who = TaskIdentity(0, spec.tasks[place] if spec.tasks else place + 1, line, "")
            words, values = command_of(spec, who), values_of(spec, line)
            command = words[-1] if words[:-1] == tuple(SHELL) else shlex.join(words)
            for name, value in values.items():
                command = command.replace(f'"${variable_of(name)}"', shlex.quote(value))
            shown.append(f"{who.task}: {command}")
        return shown


def plan_of(draft: Draft) -> Plan:
    """Raises InvalidInput, whose `field` is a key of the draft. It may read files."""
    try:
        plan = _plan(draft)
        if draft.get("when") == "recurring" and draft.get("mode", "batch") == "batch":
            check_recurring(plan.file.specs[0])
            plan.words[1:2] = _cron_words(draft)
        return plan._replace(words=[]) if draft.get("earlier_tasks") else plan
    except InvalidInput as error:
        raise InvalidInput(str(error), field_of_error(error, draft)) from None


def field_of_error(error: MaxrmError, draft: Draft) -> str | None:
    """The key of the draft that an error is about, if it is about one."""
    field = getattr(error, "field", None) or ""
    names = [flag.name for flag in FLAGS if flag.field == field and draft.get(flag.name)]
    names += [field, *re.findall(r"\(--([a-z-]+)\)", str(error))]
    names += re.findall(r"has no (host|queue|account|cluster)\b", str(error))
    for name in names:
        if name in ("command", "at", "more") or draft.get(name):
            return name
    of_a_flag = any(flag.name in names or flag.field == field for flag in FLAGS)
    return "more" if of_a_flag and draft.get("more") else None


def needs_shell(line: str) -> bool:
    """Whether the line says more than a program and its quoted arguments."""
    bare = re.sub(r"""\\.|'[^']*'|"[^"$`]*\"""", "x", line)
    return bool(_SHELL_SYNTAX.search(bare)) or line.split()[0] in _SHELL_WORDS


def draft_of(path: str, file: JobFile) -> Draft:
    """A draft that runs the file, and shows what its directives ask for."""
    draft = {"command": shlex.quote(path), "job_file": path}
    plain = JobSpec(command=())
    for name in ("name", "cpus", "memory", "gpus", "time", "os", "host", "array", "account"):
        flag = BY_NAME[name]
        first, *others = (getattr(spec, flag.field) for spec in file.specs)
        if first != getattr(plain, flag.field) and not others:
            draft[name] = flag.words(first)[1]
    if file.specs[0].lines:
        draft.pop("array", None)
    return draft


def _plan(draft: Draft) -> Plan:
    line, mode = draft.get("command", "").strip(), draft.get("mode", "batch")
    fields = _fields(draft)
    if not line and mode != "terminal":
        raise InvalidInput("type the command to run", "command")
    if fields.get("each_line") == "-":
        raise InvalidInput("--each-line needs a file here, not stdin", "more")
    if "each_line" in fields:
        lines_file = os.path.expanduser(fields["each_line"])
        fields["each_line"] = os.path.join(fields.get("folder", ""), lines_file)
    making = (BY_NAME[name] for name in ("each-line", "each-file", "grid"))
    tasks = [word for f in making if f.field in fields for word in f.words(fields[f.field])]
    _resolve_tasks(fields, draft)
    words = _split(line, "command") if line else [login_shell()]
    if mode == "batch" and words[:1] == [draft.get("job_file")]:
        shown = JobSpec(command=tuple(words), script=b"#", **fields)
        file = read_job_file(words[0], words[1:], **fields)
        return Plan(file, command_line(shown, tasks))
    in_shell = bool(line) and needs_shell(line)
    spec = spec_of([], fields | {"shell": line}) if in_shell else spec_of(words, fields)
    if mode != "batch":
        spec = replace(spec, interactive=Interactive(pty=mode == "terminal", x11=mode == "x11"))
    check_spec(spec)
    command = command_line(spec, tasks)
    if in_shell:
        command = command_line(replace(spec, name=fields.get("name")), tasks)
        command[-len(spec.command) - 1 :] = ["--shell", line]
    return Plan(JobFile((spec,)), command)


def _resolve_tasks(fields: Fields, draft: Draft) -> None:
    try:
        resolve_tasks(fields)
    except InvalidInput as error:
        raise InvalidInput(str(error), next(filter(draft.get, SWEEPS[::-1]), "more")) from None
    if draft.get("mode", "batch") == "batch":
        fields |= {k: tuple(v) for k, v in json.loads(draft.get("earlier_tasks", "{}")).items()}


def login_shell() -> str:
    return os.environ.get("SHELL") or "/bin/sh"


def current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return os.path.expanduser("~")


def _cron_words(draft: Draft) -> list[str]:
    words = ["cron", "add", draft.get("cron", "")]
    for name, usual in (("tz", ""), ("missed", "once"), ("overlap", "skip")):
        if draft.get(name, usual) != usual:
            words += [f"--{name}", draft[name]]
    return words


def _split(text: str, key: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        if key == "command" and re.search(r"(^|\s)#", text):
            return text.split()  # the quote may be in a comment
        raise InvalidInput("a quote is not closed, or the line ends in a backslash", key) from None


def _fields(draft: Draft) -> Fields:
    batch = draft.get("mode", "batch") == "batch"
    texts = {name: text.strip() for name, text in draft.items() if name in BY_NAME}
    when, at = draft.get("when") if batch else "now", texts.pop("at", "")
    if when == "at" and not at:
        raise InvalidInput("say when, as 22:00, tomorrow 06:00 or +2h", "at")
    texts["at"] = {"at": at, "night": "night"}.get(when or "", "")
    texts["chdir"] = os.path.expanduser(texts.get("chdir", ""))
    fields: Fields = {}
    for name, text in texts.items():
        if text and (batch or name not in BATCH_ONLY):
            for each in re.split(r"\s+(?=\w+\s*=)", text) if name == "grid" else [text]:
                _read(fields, name, each, name)
    words = _split(draft.get("more", ""), "more")
    while words:
        word = words.pop(0)
        name, equals, text = word.removeprefix("--").partition("=")
        if name not in BY_NAME or name == "shell" or not word.startswith("--"):
            raise InvalidInput(f"{word} is not a flag here; see 'maxrm submit --help'", "more")
        is_switch = isinstance(BY_NAME[name].kind, bool)
        if (is_switch and equals) or not (is_switch or equals or words):
            raise InvalidInput(f"--{name} takes {'no' if is_switch else 'a'} value", "more")
        _read(fields, name, text if is_switch or equals else words.pop(0), "more")
    return fields


def _read(fields: Fields, name: str, text: str, key: str) -> None:
    try:
        merge(fields, BY_NAME[name].read(text))
    except InvalidInput as error:
        raise InvalidInput(f"--{name}: {error}" if key == "more" else str(error), key) from None
