"""What `submit --dry-run` prints: the jobs that would be made, with 0 for their number."""

import getpass
import shlex
import time
from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from maxrm.cli.job_output import print_facts
from maxrm.cli.output import print_json
from maxrm.client.jobs.submission import complete_spec
from maxrm.model.options.flag_values import format_array
from maxrm.model.options.flags import FLAGS
from maxrm.model.spec import JobSpec
from maxrm.model.tasks import expansion, sweeps
from maxrm.model.units import format_moment

_PRIVATE = ("script", "environment", "interactive", "spool", "tasks", "lines", "parameters")
_UNKNOWN_BEFORE_SUBMISSION = (
    "id",
    "host",
    "exit_code",
    "signal",
    "submitted_at",
    "started_at",
    "ended_at",
)
_SHOWN_FILLED = ("name", "folder", "input", "output", "error", "tasks", "env")


def print_plan(specs: list[JobSpec], as_json: bool) -> None:
    specs = [complete_spec(spec) for spec in specs]
    if as_json:
        print_json([row for spec in specs for row in _rows(spec)])
        return
    for index, spec in enumerate(specs):
        if index:
            print()
        print_facts(_facts(spec))


def _rows(spec: JobSpec) -> Iterator[dict[str, Any]]:
    """Yield a row for each task, with the keys of a listed job and the rest of its spec."""
    later = spec.at_night or (spec.start_at or 0) > time.time()
    waits = later or spec.after or spec.after_any or spec.after_failure
    user = getpass.getuser()
    common = {key: value for key, value in asdict(spec).items() if key not in _PRIVATE}
    common |= dict.fromkeys(_UNKNOWN_BEFORE_SUBMISSION) | {
        "user": user,
        "state": "held" if spec.hold else "deferred" if waits else "queued",
        "reason": "",
        "attempts": [],
        "host": spec.host,
        "deadline": spec.deadline and format_moment(spec.deadline),
    }
    for index, task in enumerate(spec.tasks or (None,)):
        who = expansion.TaskIdentity(0, task, spec.lines[index] if spec.lines else None, user)
        stage_in, stage_out = expansion.staging_of(spec, who)
        yield {
            **common,
            "task": task,
            "values": sweeps.values_of(spec, who.line),
            "command": expansion.command_of(spec, who),
            "folder": expansion.folder_of(spec, who),
            **asdict(expansion.paths_of(spec, who)),
            "env": expansion.given_variables(spec, who),
            "stage_in": stage_in,
            "stage_out": stage_out,
        }


def _facts(spec: JobSpec) -> dict[str, object]:
    first, plain = next(_rows(spec)), JobSpec(command=())
    asked = [
        word
        for flag in FLAGS
        if flag.field not in _SHOWN_FILLED
        if (value := getattr(spec, flag.field, None)) != getattr(plain, flag.field, None)
        for word in flag.words(value)
    ]
    shown = f" of task {first['task']}" if spec.tasks else ""
    return {
        "Name": spec.name,
        "Read as": spec.dialect,
        "Tasks": f"{len(spec.tasks)} ({format_array(spec.tasks)})" if spec.tasks else None,
        "Flags": shlex.join(asked + ["--at", "night"] * spec.at_night),
        f"Command{shown}": shlex.join(first["command"]),
        "Folder": first["folder"],
        "Input": first["input"],
        "Output": first["output"],
        "Errors": first["error"],
        "Variables": shlex.join(map("=".join, first["env"].items())),
    }
