"""The #PBS lines of a script. The rules are those of qsub(1), of Torque and of PBS Pro."""

import os
import posixpath
import re
import time
from datetime import datetime, timedelta

from maxrm.formats.jobs import mail
from maxrm.formats.jobs.directives import Directive, options_of, split_words
from maxrm.formats.jobs.pbs_resources import PbsResources
from maxrm.formats.jobs.reading import ParsedFile
from maxrm.formats.jobs.slurm_values import parse_dependencies
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flag_values import parse_array, parse_integer, parse_word
from maxrm.model.options.flags import Fields
from maxrm.model.platforms import machine_name

_OPTIONS = dict.fromkeys("aAbcCdDeFjJklLmMNopPqrRStTuvwW", "=") | dict.fromkeys("fhInVxXz", "")
_LETTERS = {letter: letter for letter in _OPTIONS}
_UNSUPPORTED = {
    "I": "an interactive job is not queued; use 'maxrm shell'",
    "D": "a pool cannot change a job's root folder",
    "L": "maxrm does not read NUMA requests; use -l",
    "C": "maxrm reads only lines that start with #PBS",
    "T": "a pool runs no prologue or epilogue",
}
_WHY_IGNORED = {
    "k": "output is always written in place, as it comes",
    "u": "a job runs as its submitter",
}
_FROM_SUBMITTER = ("HOME", "LANG", "LOGNAME", "PATH", "MAIL", "SHELL", "TZ")


class PbsScript:
    """What the directives say. `finish` needs the job's name and tasks, which flags may change."""

    def __init__(self, parsed: ParsedFile, directives: list[Directive], folder: str) -> None:
        self.parsed = parsed
        self.shell: str | None = None
        self.arguments: list[str] = []
        self._folder = folder
        self._paths: dict[str, str] = {}
        self._join = "n"
        self._torque_array = False
        self._resources = PbsResources(parsed)
        for directive in directives:
            with parsed.at(directive.line):
                words = _rejoined(split_words(directive.text))
                for letter, value in options_of(words, _OPTIONS, _LETTERS):
                    self._read(letter, value)
        self._resources.finish()

    def finish(self, fields: Fields) -> None:
        """Add the streams, folder and variables to the job's final fields, where they lack them."""
        is_array = bool(fields.get("tasks") or fields.get("lines"))
        paths = {letter: self._path(letter, is_array) for letter in "oe"}
        for field, letter in (("output", "o"), ("error", "e")):
            if field in fields:
                paths[letter] = posixpath.join(self._folder, fields[field])
        for field, letter in (("output", "o"), ("error", "e")):
            joined = self._join != "n" and field not in fields
            fields[field] = paths[self._join[0] if joined else letter]
        if not {"input", "stage_in", "stage_out"} & fields.keys():
            fields.setdefault("folder", os.path.expanduser("~"))
        known = {name: os.environ[name] for name in _FROM_SUBMITTER if name in os.environ}
        known |= {"WORKDIR": self._folder, "HOST": machine_name()}
        fields["env"] = {f"PBS_O_{key}": text for key, text in known.items()} | fields.get(
            "env", {}
        )

    def _path(self, letter: str, is_array: bool) -> str:
        path = posixpath.join(self._folder, self._paths.get(letter, ""))
        if path.endswith("/") or os.path.isdir(path):
            path = posixpath.join(path, f"${{PBS_JOBNAME}}.{letter}^job_number^")
            path += ".^array_index^" if is_array and not self._torque_array else ""
        return path + ("-^array_index^" if is_array and self._torque_array else "")

    def _read(self, letter: str, value: str) -> None:
        parsed = self.parsed
        match letter:
            case "l":
                self._resources.read(value)
            case "N" | "A":
                parsed.set(**{"name" if letter == "N" else "account": parse_word(value)})
            case "o" | "e":
                self._paths[letter] = _local_path(parse_word(value))
            case "j":
                self._join = _one_of(value, "-j", ("oe", "eo", "n"))
            case "J" | "t":
                self._torque_array = letter == "t"
                parsed.set(**parse_array(value))
            case "d" | "w":
                parsed.set(folder=parse_word(value), env={"PBS_O_INITDIR": value})
            case "v":
                self._variables(value)
            case "W":
                self._attributes(value)
            case "q":
                parsed.wish("queue", [value.partition("@")[0] or value])
            case "a":
                parsed.set(start_at=parse_date_time(value, time.time()))
            case "h":
                parsed.set(hold=True)
            case "r":
                parsed.set(restart=_one_of(value, "-r", ("y", "n")) == "y")
            case "p":
                parsed.set_priority(parse_integer(value))
            case "S":
                shells = sorted(parse_word(value).split(","), key=lambda shell: "@" in shell)
                self.shell = shells[0].partition("@")[0]
            case "M":
                mail.read_addresses(parsed, value)
            case "m":
                mail.read_pbs_events(parsed, value)
            case "F":
                self.arguments = split_words(value)
            case _:
                self._ignore_option(letter, value)

    def _ignore_option(self, letter: str, value: str) -> None:
        if letter in _UNSUPPORTED:
            raise InvalidInput(f"-{letter} cannot be honoured: {_UNSUPPORTED[letter]}")
        if letter in "Vzf":
            return
        if letter in _WHY_IGNORED:
            self.parsed.ignore(f"-{letter}", _WHY_IGNORED[letter])
        else:
            self.parsed.ignore(f"-{letter}")

    def _variables(self, text: str) -> None:
        for item in re.findall(r"""(?:[^,"']|"[^"]*"|'[^']*'|["'])+""", text):
            key, equals, value = item.strip().partition("=")
            if not re.fullmatch(r"[^\s=]+", key):
                raise InvalidInput(f"{item!r} does not name a variable")
            if equals:
                self.parsed.set(env={key: re.sub(r"""^(["'])(.*)\1$""", r"\2", value)})
            elif key not in os.environ:
                self.parsed.warn(f"the variable {key} is not set here, so the job lacks it too")

    def _attributes(self, text: str) -> None:
        # A comma also separates the dependencies within one attribute.
        for item in re.split(r",(?=\w+=)", text):
            name, _, value = item.partition("=")
            name = name.lower()
            if name == "depend":
                self.parsed.set(**parse_dependencies(value))
            elif name == "umask":
                if not re.fullmatch("[0-7]{1,4}", value):
                    raise InvalidInput(f"{value!r} is not a umask; write it like 022")
                self.parsed.set(umask=int(value, 8), log_mode=0o666 & ~int(value, 8))
            elif name == "max_run_subjobs":
                self.parsed.set(max_running=parse_integer(value))
            elif name in ("stagein", "stageout"):
                raise InvalidInput(f"maxrm cannot honour {name}; use --stage-{name[5:]}")
            else:
                self.parsed.ignore(f"-W {name}")


def _rejoined(words: list[str]) -> list[str]:
    """Join again the lists that were split at a space after a comma."""
    whole: list[str] = []
    for word in words:
        if whole and whole[-1].endswith(",") and not word.startswith("-"):
            whole[-1] += word
        else:
            whole.append(word)
    return whole


def _one_of(value: str, option: str, choices: tuple[str, ...]) -> str:
    if value.lower() not in choices:
        raise InvalidInput(f"{option} takes {' or '.join(choices)}, not {value!r}")
    return value.lower()


def _local_path(text: str) -> str:
    """The path of `[host:]path`. After a host it is relative to the home folder."""
    remote = re.fullmatch(r"[\w.-]+:(.*)", text)
    path = posixpath.join("~", remote[1]) if remote else text
    return os.path.expanduser(re.sub(r"^\$(HOME\b|\{HOME\})", "~", re.sub(_WORKDIR, ".", path)))


_WORKDIR = r"^\$(PBS_O_WORKDIR\b|\{PBS_O_WORKDIR\})"


def parse_date_time(text: str, now: float) -> float:
    """Unix time of [[[[CC]YY]MM]DD]hhmm[.SS]. What is left out is chosen to make it the next."""
    form = re.fullmatch(r"((?:[0-9]{2}){0,4})([0-9]{2})([0-9]{2})(?:\.([0-9]{2}))?", text)
    try:
        if form:
            day, today = form[1], datetime.fromtimestamp(now)
            at = today.replace(
                hour=int(form[2]), minute=int(form[3]), second=int(form[4] or 0), microsecond=0
            )
            if len(day) >= 6:
                year = int(day[:-4]) + (2000 if len(day) == 6 else 0)
                return at.replace(year, int(day[-4:-2]), int(day[-2:])).timestamp()
            for moment in (at + timedelta(days) for days in range(8 * 366)):
                if moment.timestamp() > now and f"{moment:%m%d}".endswith(day):
                    return moment.timestamp()
    except (ValueError, OverflowError):
        pass
    raise InvalidInput(f"{text!r} is not a PBS moment; write it as [[[[CC]YY]MM]DD]hhmm[.SS]")
