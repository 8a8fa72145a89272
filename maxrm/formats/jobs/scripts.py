"""Reads a script with #SBATCH, #PBS or #MAXRM lines, or with none, as a job."""

import os
import re
from collections.abc import Sequence

from maxrm.formats.jobs import mail
from maxrm.formats.jobs.directives import Directive, find_directives, options_of, split_words
from maxrm.formats.jobs.pbs import PbsScript
from maxrm.formats.jobs.reading import ParsedFile
from maxrm.formats.jobs.slurm import Options, read_slurm, submission_variables
from maxrm.formats.jobs.sweeps import resolve_tasks
from maxrm.formats.jobs.text import encode
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flags import FLAGS, Fields, merge
from maxrm.model.platforms import is_unix
from maxrm.model.spec import JobSpec

_FLAGS = {flag.name: flag for flag in FLAGS if flag.name != "shell"}
_FLAG_VALUES = {name: "" if isinstance(flag.kind, bool) else "=" for name, flag in _FLAGS.items()}
_DIALECTS = {"SBATCH": "slurm", "PBS": "pbs"}
_ENDINGS = {".sbatch": "SBATCH", ".slurm": "SBATCH", ".pbs": "PBS"}
_OTHER_SYSTEMS = {"BSUB": "LSF", "$": "Grid Engine"}
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh")
_INTERPRETERS = {
    ".py": "/usr/bin/env python3",
    ".r": "/usr/bin/env Rscript",
    ".pl": "/usr/bin/env perl",
}
# How shells, Python, Perl, Ruby, R, Julia, Node.js and Octave ask for the running script's path.
_OWN_PATH = re.compile(
    r"\$\{?0|BASH_SOURCE|\(%\):-%[xN]|argv\[0\]|sys\.path\[0\]|__(file|dir)__|FindBin|PROGRAM_"
    r"|require_relative|--file=|this\.path|\binclude\(|__(dir|file)name|import\.meta|mfilename",
    re.IGNORECASE,
)


def read_script(
    parsed: ParsedFile,
    text: str,
    arguments: Sequence[str],
    flags: Fields,
    folder: str,
    sbatch_options: Options | None = None,
) -> JobSpec:
    """The script's job. #MAXRM lines override other directives, and `flags` override all."""
    lines = text.split("\n")
    mark, directives = _select_directives(
        parsed, find_directives(lines), sbatch_options is not None
    )
    own = read_own_directives(parsed, directives["MAXRM"])
    merge(own, flags)
    parsed.for_cluster = bool(own.get("cluster")) and mark == "SBATCH"
    pbs = PbsScript(parsed, directives["PBS"], folder) if mark == "PBS" else None
    if mark == "SBATCH":
        read_slurm(parsed, directives["SBATCH"], sbatch_options)
    if mark and not own.get("cluster"):
        _warn_of_modules(parsed, lines)
    fields = dict(parsed.fields)
    mail.resolve(fields)
    if "at_night" in own:
        fields.pop("start_at", None)
    merge(fields, own)
    if pbs:
        pbs.finish(fields)
    elif mark == "SBATCH":
        tasks = fields.get("tasks") or tuple(range(1, len(fields.get("lines", ())) + 1))
        told = submission_variables(tasks, folder)
        if parsed.for_cluster:  # Slurm sets the rest, but sees each task as a job of its own
            told = {key: value for key, value in told.items() if key.startswith("SLURM_ARRAY_")}
        fields["env"] = told | fields.get("env", {})
    text = _with_interpreter(text, parsed.name, pbs.shell if pbs else None)
    _add_python_path(text, parsed.name, fields)
    if path := path_to_run_from(text, parsed.name, folder):
        fields.setdefault("script_path", path)
    command = (parsed.name, *(arguments or (pbs.arguments if pbs else ())))
    return JobSpec(command=command, script=encode(text), **_dialect(mark), **fields)


def _dialect(mark: str | None) -> Fields:
    return {"dialect": _DIALECTS[mark]} if mark else {}


def read_own_directives(parsed: ParsedFile, directives: list[Directive]) -> Fields:
    """What the #MAXRM lines set."""
    fields: Fields = {}
    for directive in directives:
        with parsed.at(directive.line):
            words = split_words(directive.text)
            for name, value in options_of(words, _FLAG_VALUES, {}, abbreviated=False):
                merge(fields, _FLAGS[name].read(value))
    with parsed.at(directives[-1].line if directives else 0):
        resolve_tasks(fields)
    return fields


def _select_directives(
    parsed: ParsedFile, found: list[Directive], for_sbatch: bool
) -> tuple[str | None, dict[str, list[Directive]]]:
    """Decide which system the script is for, and group the directives to read by their mark.

    Each other directive gets a warning.
    """
    marks = [
        "SBATCH" if for_sbatch else None,
        *(mark for mark in _DIALECTS if any(d.mark == mark and not d.unread for d in found)),
        _ENDINGS.get(os.path.splitext(parsed.name)[1].lower()),
        *(directive.mark for directive in found if directive.mark in _DIALECTS),
    ]
    mark = next(filter(None, marks), None)
    kept: dict[str, list[Directive]] = {"SBATCH": [], "PBS": [], "MAXRM": []}
    for directive in found:
        parsed.line = directive.line
        if directive.mark in _OTHER_SYSTEMS:
            why = f"maxrm does not read {_OTHER_SYSTEMS[directive.mark]} directives"
        elif directive.mark not in (mark, "MAXRM"):
            why = f"this is read as a script with #{mark} lines"
        else:
            why = directive.unread
        if why:
            parsed.ignore(f"this #{directive.mark} line", why)
        else:
            kept[directive.mark].append(directive)
    return mark, kept


def _warn_of_modules(parsed: ParsedFile, lines: list[str]) -> None:
    if "MODULESHOME" in os.environ:
        return
    for number, line in enumerate(lines, 1):
        if re.match(r"\s*module\s+(load|add|swap|switch|restore)\b", line):
            parsed.line = number
            parsed.warn("there are no environment modules here, so this module line loads nothing")


def _with_interpreter(text: str, name: str, shell: str | None) -> str:
    """The script, starting with #!. Without one it is for the login shell, as it is in PBS."""
    if text.startswith("#!"):
        return text
    if not text.strip():
        raise InvalidInput(f"{name} is empty", "script")
    if buried := re.match(r"(?:\s*#(?!!).*\n)*\s*(#!\s*/.*)", text):
        return f"{buried[1]}\n{text}"
    shell = shell or _INTERPRETERS.get(os.path.splitext(name)[1].lower())
    if shell is None:
        shell = os.environ.get("SHELL", "")
        if os.path.basename(shell) not in _SHELLS:
            shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    return f"#!{shell if shell.startswith('/') else '/usr/bin/env ' + shell}\n{text}"


def path_to_run_from(text: str, name: str, folder: str) -> str | None:
    """The script's own path, if its text asks for that. Only then must it run from its folder."""
    if not is_unix():  # no host has this machine's paths
        return None
    if not _OWN_PATH.search(text) or not os.path.isfile(name) or name.startswith("/dev/"):
        return None
    if os.path.islink(name) and re.search(r"readlink|realpath|resolve\(|RealBin", text):
        return os.path.realpath(name)
    return os.path.normpath(os.path.join(folder, name))


def _add_python_path(text: str, name: str, fields: Fields) -> None:
    """Put a Python script's folder in PYTHONPATH, because the copy that runs lies elsewhere."""
    if "python" in text.partition("\n")[0] and not fields.get("cluster") and is_unix():
        variables = fields.get("env", {})
        rest = variables.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        path = os.pathsep.join(filter(None, (os.path.dirname(os.path.abspath(name)), rest)))
        fields["env"] = variables | {"PYTHONPATH": path}
